// Adding into part of a plain tensor. None of this records anything.
#pragma once

#include <tapegrad/core/tensor.hpp>

namespace tapegrad::detail {

/// Adds `source` through the view `target`, whose elements do not overlap. They have one shape and one float dtype.
void add_into(const Tensor& target, const Tensor& source);

}  // namespace tapegrad::detail
