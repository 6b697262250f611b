// A matrix product with vectors along its depth, for results too narrow to fill them. Only for `.simd.cpp` files.
#pragma once

#include "core/src/simd/pack.hpp"
#include "ops/src/linalg/product_kernels.hpp"

namespace tapegrad::detail::TAPEGRAD_ISA {

/// Four rows by `width` columns. Rows past the end repeat the last one, and are dropped.
template <int width, class T>
[[gnu::flatten]] void add_dot_tile(const Product<T>& p, int64_t row, int64_t column) {
  constexpr int height = 4;
  const T* a[height];
  Pack<T> sums[height][width];
#pragma GCC unroll 4
  for (int i = 0; i < height; ++i) {
    a[i] = p.a.data + (least(row + i, p.rows - 1) * p.a.row);
#pragma GCC unroll 3
    for (int j = 0; j < width; ++j) sums[i][j] = 0;
  }
  const T* b = p.b.data + (column * p.b.column);
  for_lanes<T>(p.depth, [&](int64_t k, auto part) {
    Pack<T> right[width];
#pragma GCC unroll 3
    for (int j = 0; j < width; ++j) right[j] = part.load(b + (j * p.b.column) + k);
#pragma GCC unroll 4
    for (int i = 0; i < height; ++i) {
      const Pack<T> left = part.load(a[i] + k);
#pragma GCC unroll 3
      for (int j = 0; j < width; ++j) sums[i][j] = fma(left, right[j], sums[i][j]);
    }
  });
#pragma GCC unroll 4
  for (int i = 0; i < height; ++i) {
    if (row + i >= p.rows) break;
#pragma GCC unroll 3
    for (int j = 0; j < width; ++j) p.c[((row + i) * p.c_row) + column + j] += sum_of_lanes(sums[i][j]);
  }
}

/// c += a * b, where the rows of a and the columns of b are contiguous.
template <class T>
void add_dots(const Product<T>& p) {
  for (int64_t row = 0; row < p.rows; row += 4) {
    int64_t column = 0;
    for (; column + 3 <= p.columns; column += 3) add_dot_tile<3>(p, row, column);
    if (p.columns - column == 2) add_dot_tile<2>(p, row, column);
    if (p.columns - column == 1) add_dot_tile<1>(p, row, column);
  }
}

}  // namespace tapegrad::detail::TAPEGRAD_ISA
