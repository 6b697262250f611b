// Functions of square matrices, which lie on the last two axes. Leading axes broadcast.
#pragma once

#include <tapegrad/core/tensor.hpp>

namespace tapegrad {

/// The x for which `matmul(a, x)` is `b`. Throws if `a` is singular.
Tensor solve(const Tensor& a, const Tensor& b);

/// Options of `solve_triangular`.
struct SolveTriangularOptions {
  bool upper = false;  ///< read the upper triangle instead of the lower one
};
/// `solve` for a triangular `a`. The other triangle is not read.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const SolveTriangularOptions& options = {});

/// The inverse. Throws if `x` is singular.
Tensor inv(const Tensor& x);
/// The lower triangular factor of the symmetric part of `x`. Throws if that is not positive definite.
Tensor cholesky(const Tensor& x);
/// The logarithm of the absolute value of the determinant: -inf if `x` is singular.
Tensor logabsdet(const Tensor& x);

}  // namespace tapegrad
