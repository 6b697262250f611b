#include "core/src/simd/pack.hpp"
#include "ops/src/layout/add_kernels.hpp"

namespace tapegrad::detail {

template <Isa isa, class T>
void AddKernels<isa, T>::add(const CopyBlock& block) {
  const CopyBlock b = block;  // a copy, which the stores cannot alias
  for (int64_t row = 0; row < b.rows; ++row) {
    T* to = static_cast<T*>(b.to) + (row * b.to_row);
    const T* from = static_cast<const T*>(b.from) + (row * b.from_row);
    if (b.to_column == 1 && b.from_column == 1) {
      simd::for_lanes<T>(b.columns,
                         [&](int64_t i, auto part) { part.store(to + i, part.load(to + i) + part.load(from + i)); });
    } else if (b.to_column == 1 && b.from_column == 0) {
      const simd::Pack<T> term = *from;
      simd::for_lanes<T>(b.columns, [&](int64_t i, auto part) { part.store(to + i, part.load(to + i) + term); });
    } else {
      for (int64_t i = 0; i < b.columns; ++i) to[i * b.to_column] += from[i * b.from_column];
    }
  }
}

template struct AddKernels<this_isa, float>;
template struct AddKernels<this_isa, double>;

}  // namespace tapegrad::detail
