// Elementwise functions that give bool tensors.
#pragma once

#include <tapegrad/core/tensor.hpp>
#include <tapegrad/ops/operand.hpp>

namespace tapegrad {

/// \name Comparisons, element by element
/// @{
Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
/// @}

/// Where both are non-zero.
Tensor logical_and(const Operand& a, const Operand& b);
/// Where at least one is non-zero.
Tensor logical_or(const Operand& a, const Operand& b);
/// Where exactly one is non-zero.
Tensor logical_xor(const Operand& a, const Operand& b);
/// Where x is zero.
Tensor logical_not(const Tensor& x);

/// Where x is NaN.
Tensor isnan(const Tensor& x);
/// Where x is infinite.
Tensor isinf(const Tensor& x);
/// Where x is neither NaN nor infinite.
Tensor isfinite(const Tensor& x);

/// Options of `allclose`.
struct AllCloseOptions {
  double rtol = 1e-5;      ///< the relative tolerance
  double atol = 1e-8;      ///< the absolute tolerance
  bool equal_nan = false;  ///< whether NaN is close to NaN
};

/// Whether |a - b| <= atol + rtol * |b| everywhere. An infinity is close only to itself.
bool allclose(const Operand& a, const Operand& b, const AllCloseOptions& options = {});

}  // namespace tapegrad
