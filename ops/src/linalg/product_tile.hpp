// The innermost loop of a matrix product: a tile of the result that stays in registers. Only for kernel builds.
#pragma once

#include "core/src/simd/prefetch.hpp"
#include "ops/src/linalg/product_kernels.hpp"

namespace tapegrad::detail::TAPEGRAD_ISA {

/// Twelve sums cover the latency of two multiply-add units, and leave room in 16 registers for the operands.
inline constexpr int tile_rows = 6;
inline constexpr int tile_vectors = this_isa == Isa::avx512 ? 4 : 2;
template <class T>
inline constexpr int64_t tile_columns = tile_vectors * Pack<T>::lanes;

/// From this depth on, a tile takes long enough to fetch its place in the result meanwhile.
inline constexpr int64_t long_depth = 64;

/// Computes `rows` rows of `p` from `column` on. If `ragged`, the last of the `vectors` is only partly there.
template <class T, int rows, int vectors, bool ragged>
TAPEGRAD_INLINE void multiply_tile(const Product<T>& p, const T* b, int64_t column) {
  using V = Pack<T>;
  const SomeLanes<T> last(p.columns - column - ((vectors - 1) * V::lanes));
  const auto load = [&](const T* from, int v) {
    return ragged && v == vectors - 1 ? last.load(from + (v * V::lanes)) : V::load(from + (v * V::lanes));
  };
  V sums[rows][vectors];
#pragma GCC unroll 6
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) sums[r][v] = 0;
  }
  if (p.depth >= long_depth) {
    fetch_block<Cache::first>(p.c + column, p.c_row, rows, vectors * V::lanes);
    const bool starts_elsewhere =
        p.start.data != nullptr && p.start.data != p.c && p.start.row > 1 && p.start.column == 1;
    if (starts_elsewhere) fetch_block<Cache::first>(p.start.data + column, p.start.row, rows, vectors * V::lanes);
  }

  const T* a = p.a.data;
  const int64_t a_row = p.a.row;
  const int64_t a_step = p.a.column;
  const int64_t b_step = p.b.row;
#pragma GCC unroll 2
  for (int64_t k = p.depth; k > 0; --k, a += a_step, b += b_step) {
    V right[vectors];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) right[v] = load(b, v);
#pragma GCC unroll 6
    for (int r = 0; r < rows; ++r) {
      const V left = a[r * a_row];
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) sums[r][v] = fma(left, right[v], sums[r][v]);
    }
  }

  const Strided<T> start = p.start;
  T* const c = p.c + column;
  const int64_t c_row = p.c_row;
  const auto finish = [&](const auto& total) {
#pragma GCC unroll 6
    for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) {
        T* to = c + (r * c_row) + (v * V::lanes);
        (ragged && v == vectors - 1) ? last.store(to, total(r, v)) : total(r, v).store(to);
      }
    }
  };
  if (start.data == nullptr) {
    finish([&](int r, int v) { return sums[r][v]; });
  } else if (start.column == 0) {
    finish([&](int r, int v) { return sums[r][v] + start.data[r * start.row]; });
  } else {
    finish([&](int r, int v) { return sums[r][v] + load(start.data + (r * start.row) + column, v); });
  }
}

template <class T, int rows, int vectors = tile_vectors>
TAPEGRAD_INLINE void multiply_last_tile(const Product<T>& p, const T* b, int64_t column) {
  const int64_t left = p.columns - column;
  if constexpr (vectors > 1) {
    if (left <= (vectors - 1) * Pack<T>::lanes) return multiply_last_tile<T, rows, vectors - 1>(p, b, column);
  }
  if constexpr (vectors < tile_vectors) {
    if (left == vectors * Pack<T>::lanes) return multiply_tile<T, rows, vectors, false>(p, b, column);
  }
  multiply_tile<T, rows, vectors, true>(p, b, column);
}

/// The first `rows` rows of `p`. In b, the columns of one tile are contiguous and those of the next `panel` further on.
template <class T, int rows>
[[gnu::noinline, gnu::flatten]] void multiply_strip(const Product<T>& p, int64_t panel) {
  const T* b = p.b.data;
  int64_t column = 0;
  for (; column + tile_columns<T> <= p.columns; column += tile_columns<T>, b += panel) {
    multiply_tile<T, rows, tile_vectors, false>(p, b, column);
  }
  if (column < p.columns) multiply_last_tile<T, rows>(p, b, column);
}

template <class T>
TAPEGRAD_INLINE void multiply_strip(int64_t rows, const Product<T>& p, int64_t panel) {
  switch (rows) {
    case 1: return multiply_strip<T, 1>(p, panel);
    case 2: return multiply_strip<T, 2>(p, panel);
    case 3: return multiply_strip<T, 3>(p, panel);
    case 4: return multiply_strip<T, 4>(p, panel);
    case 5: return multiply_strip<T, 5>(p, panel);
    default: return multiply_strip<T, tile_rows>(p, panel);
  }
}

}  // namespace tapegrad::detail::TAPEGRAD_ISA
