// Running an elementwise kernel over tensors. None of this records anything.
#pragma once

#include "ops/src/elementwise/family.hpp"

namespace tapegrad::detail {

/// Fills the contiguous tensor `out` from inputs that broadcast to it. It may itself be one of them.
void map_into(const Tensor& out, MapKernel kernel, const MapInputs& inputs, double nanoseconds_each);

}  // namespace tapegrad::detail
