// Checks and conversions that the neural ops share.
#pragma once

#include <cmath>
#include <optional>

#include "ops/src/families.hpp"
#include "ops/src/neural/sizes.hpp"

namespace tapegrad::detail {

inline DType dtype_or_least(const Tensor& x) { return x.dtype(); }
inline DType dtype_or_least(const std::optional<Tensor>& x) { return x ? x->dtype() : boolean; }

/// The dtype in which the operands meet, which must be a float. An operand may be optional.
template <class... Operands>
DType common_float(std::string_view op, const Operands&... operands) {
  const DType dtype = std::max({dtype_or_least(operands)...});
  require_floating(op, dtype);
  return dtype;
}

/// Throws unless `operand` is absent or has the shape `wanted`, which follows from the tensor `source`.
inline void require_shape(std::string_view op, std::string_view what, const std::optional<Tensor>& operand,
                          const Shape& wanted, std::string_view source, const Shape& source_shape) {
  if (!operand || operand->shape() == wanted) return;
  fail(op, "for ", source, " of shape ", source_shape, " the ", what, " must have shape ", wanted, ", but has ",
       operand->shape());
}

inline void require_fraction(std::string_view op, std::string_view what, double value) {
  if (std::isnan(value) || value < 0 || value > 1) fail(op, what, " must be between 0 and 1, but is ", value);
}

/// A tensor that is not empty, as rows along its last axis.
inline Rows rows_of(const Tensor& x) {
  const int64_t length = x.shape()[x.rank() - 1];
  return {x.numel() / length, length};
}

/// The elements of a tensor that may be undefined.
template <class T>
T* elements_if_any(const Tensor& x) {
  return x.defined() ? writable<T>(x) : nullptr;
}

/// Room for the gradient of input `i`, or an undefined tensor if it is not wanted.
inline Tensor room_for_gradient(const Backward& pass, std::size_t i) {
  return pass.wants(i) ? uninitialized(pass.shape(i), pass.dtype(i)) : Tensor();
}

}  // namespace tapegrad::detail
