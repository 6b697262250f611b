// Software prefetching. Only for `.simd.cpp` files.
#pragma once

#include "core/src/simd/pack.hpp"

namespace tapegrad::detail::TAPEGRAD_ISA {

/// Asks for the cache line that a pass through memory will reach soon. Intel's server cores fetch too little ahead on
/// their own, above all for stores: this can double the speed of a pass that misses the second-level cache.
/// Only whole vectors ask, so a short row costs nothing.
template <class T, class Part>
TAPEGRAD_INLINE void fetch_ahead(Part /*part*/, const T* position) {
  constexpr int64_t ahead = 1024 / sizeof(T);
  if constexpr (std::is_same_v<Part, AllLanes<T>>) __builtin_prefetch(position + ahead);
}

enum class Cache : std::uint8_t { second = 2, first = 3 };

/// Asks for a block of a matrix, which may be empty. No processor foresees a walk across many rows.
template <Cache level, class T>
TAPEGRAD_INLINE void fetch_block(const T* first, int64_t stride, int64_t rows, int64_t columns) {
  constexpr int64_t line = 64 / sizeof(T);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; i += line)
      __builtin_prefetch(first + (row * stride) + i, 0, static_cast<int>(level));
  }
}

}  // namespace tapegrad::detail::TAPEGRAD_ISA
