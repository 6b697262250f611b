// Tensors from and as Eigen matrices. Element (i, j) is the same on both sides, whatever the storage orders.
//
// All of this is compiled with the including program's Eigen and flags. The library's own Eigen has other names.
#pragma once

#include <tapegrad/core/factories.hpp>
#include <tapegrad/core/tensor.hpp>
#include <tapegrad/ops/detail/grid.hpp>

#include <Eigen/Core>

#include <concepts>
#include <span>
#include <utility>

namespace tapegrad {

namespace detail {

template <class T>
using EigenRows = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
template <class T>
using EigenColumn = Eigen::Matrix<T, Eigen::Dynamic, 1>;
using EigenStrides = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;

}  // namespace detail

/// A read-only `Eigen::Map` that shares in the ownership of a tensor's storage, so it stays valid and unchanged
/// whatever becomes of the tensor. An Eigen expression made from it lasts only as long as it does.
template <class Plain>
class EigenView : public Eigen::Map<const Plain, Eigen::Unaligned, detail::EigenStrides> {
 public:
  /// Use `as_matrix` or `as_vector`.
  explicit EigenView(detail::Grid grid)
      : Eigen::Map<const Plain, Eigen::Unaligned, detail::EigenStrides>(
            static_cast<const typename Plain::Scalar*>(grid.first), grid.rows, grid.columns,
            Plain::IsRowMajor ? detail::EigenStrides(grid.row_stride, grid.column_stride)
                              : detail::EigenStrides(grid.column_stride, grid.row_stride)),
        owner_(std::move(grid.owner)) {}

  /// A copy shares the storage too.
  EigenView(const EigenView&) = default;
  EigenView& operator=(const EigenView&) = delete;
  ~EigenView() = default;

 private:
  Tensor owner_;
};

/// The values of a tensor with two axes and elements of type `T`. Only a broadcast view is copied.
template <Element T>
EigenView<detail::EigenRows<T>> as_matrix(const Tensor& x) {
  return EigenView<detail::EigenRows<T>>(detail::grid_of("as_matrix", x, 2, dtype_of<T>));
}

/// The same for a tensor with one axis, as a column.
template <Element T>
EigenView<detail::EigenColumn<T>> as_vector(const Tensor& x) {
  return EigenView<detail::EigenColumn<T>>(detail::grid_of("as_vector", x, 1, dtype_of<T>));
}

/// As `x.modify<T>`, for a tensor with two axes: `edit` gets a writable, row-major `Eigen::Map`.
template <Element T, class Edit>
void modify_matrix(Tensor& x, Edit&& edit) {
  detail::require_grid("modify_matrix", x, 2, dtype_of<T>);
  const Shape shape = x.shape();
  x.modify<T>([&](std::span<T> elements) {
    Eigen::Map<detail::EigenRows<T>> map(elements.data(), shape[0], shape[1]);
    std::forward<Edit>(edit)(map);
  });
}

/// The same for one axis, as a column.
template <Element T, class Edit>
void modify_vector(Tensor& x, Edit&& edit) {
  detail::require_grid("modify_vector", x, 1, dtype_of<T>);
  x.modify<T>([&](std::span<T> elements) {
    Eigen::Map<detail::EigenColumn<T>> map(elements.data(), static_cast<Eigen::Index>(elements.size()));
    std::forward<Edit>(edit)(map);
  });
}

/// A copy of the values of any Eigen expression. It has one axis if the expression's type is a row or a column vector,
/// and otherwise two. The dtype follows the scalar type, as in `tensor`.
template <class Derived>
  requires Number<typename Derived::Scalar>
Tensor from_eigen(const Eigen::EigenBase<Derived>& expression) {
  using Given = typename Derived::Scalar;
  using Stored = detail::Stored<Given>;
  const Derived& source = expression.derived();
  if constexpr (!std::derived_from<Derived, Eigen::DenseBase<Derived>>) {  // diagonal, triangular or sparse
    return from_eigen(Eigen::Matrix<Given, Eigen::Dynamic, Eigen::Dynamic>(source));
  } else {
    const Shape grid{source.rows(), source.cols()};
    Tensor result = zeros(Derived::IsVectorAtCompileTime ? Shape{grid.numel()} : grid, dtype_of<Given>);
    result.modify<Stored>([&](std::span<Stored> elements) {
      Eigen::Map<detail::EigenRows<Stored>> target(elements.data(), grid[0], grid[1]);
      if constexpr (std::same_as<Given, Stored>) {
        target.noalias() = source.matrix();
      } else {
        target = source.matrix().unaryExpr([](Given value) { return detail::convert<Stored>(value); });
      }
    });
    return result;
  }
}

}  // namespace tapegrad
