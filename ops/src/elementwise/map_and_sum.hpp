// The gradient of a broadcast operand is a sum of terms. They are made and summed a block at a time, in cache.
#pragma once

#include "ops/src/elementwise/family.hpp"

namespace tapegrad::detail {

/// Whether the terms, which have the shape of `grad`, are too many for the cache and fall into blocks of whole rows.
bool pays_to_sum_in_blocks(const Tensor& grad, const Shape& operand);

/// Runs a gradient kernel and sums its results to the shape of the `operand`. It records nothing.
Tensor map_and_sum(const Shape& operand, MapKernel kernel, const MapInputs& inputs, double nanoseconds_each);

}  // namespace tapegrad::detail
