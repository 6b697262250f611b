// Ops that pick elements by int64 or uint8 indices. An index that is negative or past its axis throws.
#pragma once

#include <tapegrad/core/random.hpp>
#include <tapegrad/core/tensor.hpp>

#include <cstdint>

namespace tapegrad {

/// The slices of `x` along `axis` that `indices` lists. It has one axis, or none, which counts as a list of one.
Tensor take(const Tensor& x, Axis axis, const Tensor& indices);
/// `x` with `source` added where `take` would read: for axis 0, `result[indices[i]] += source[i]`.
Tensor index_add(const Tensor& x, Axis axis, const Tensor& indices, const Tensor& source);
/// For axis 1 of a matrix, `result[i][j] = x[i][indices[i][j]]`, and likewise at any rank.
Tensor gather(const Tensor& x, Axis axis, const Tensor& indices);
/// `x` with `source` added where `gather` would read: for axis 1, `result[i][indices[i][j]] += source[i][j]`.
Tensor scatter_add(const Tensor& x, Axis axis, const Tensor& indices, const Tensor& source);
/// The elements of `x` where the bool tensor `mask` holds, along one axis. The two broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask);
/// The rows of the matrix `weight` that `indices`, of any shape, names.
Tensor embedding(const Tensor& indices, const Tensor& weight);
/// A new last axis of size `classes`, with 1 at each index and 0 elsewhere.
Tensor one_hot(const Tensor& indices, std::int64_t classes, DType dtype = int64);

/// \name Class numbers drawn from `softmax(logits, -1)`, as int64 without that axis
/// A logit of -inf rules its class out. For probabilities, pass their `log`.
/// @{
Tensor categorical(const Tensor& logits);
Tensor categorical(Generator& generator, const Tensor& logits);
/// @}

}  // namespace tapegrad
