#pragma once

#include <tapegrad/core/tensor.hpp>

#include <optional>
#include <string_view>
#include <vector>

namespace tapegrad {

/// The matrix product over the last two axes, with the others broadcast. A vector counts as a row on the left
/// and as a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);

/// `x` times the transpose of `weight`, plus `bias`: shapes [..., in], [out, in] and [out].
Tensor linear(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias = {});

/// A sum of products in Einstein's notation, as in NumPy: `einsum("bij,bjk->bik", {a, b})`.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& tensors);

}  // namespace tapegrad
