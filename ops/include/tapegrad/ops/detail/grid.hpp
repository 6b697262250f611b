// What eigen.hpp needs from the library, in terms that do not name Eigen.
#pragma once

#include <tapegrad/core/tensor.hpp>

#include <cstdint>
#include <string_view>

namespace tapegrad::detail {

/// A tensor's elements as rows and columns. `owner` keeps them alive and unchanged.
struct Grid {
  Tensor owner;
  const void* first;
  std::int64_t rows, columns, row_stride, column_stride;
};

void require_grid(std::string_view op, const Tensor& x, int rank, DType dtype);
Grid grid_of(std::string_view op, const Tensor& x, int rank, DType dtype);

}  // namespace tapegrad::detail
