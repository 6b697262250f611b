#pragma once

#include <tapegrad/core/tensor.hpp>

namespace tapegrad::detail {

/// `x` moved one place later along a non-empty axis, with `first` in the gap.
Tensor delayed(const Tensor& x, Axis axis, double first);

}  // namespace tapegrad::detail
