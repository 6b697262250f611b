#pragma once

#include <tapegrad/core/tensor.hpp>

#include <functional>

namespace tapegrad::detail {

/// A point on a line through the parameters' space.
struct LinePoint {
  double length = 0;  ///< from the start, in units of the direction
  double loss = 0;
  double slope = 0;  ///< of the loss, along the direction
  Tensor gradient;
};

/// A point that meets the strong Wolfe conditions: the loss has fallen enough for the length, and the slope has
/// flattened. If 25 tries find none, the best that meets the first, which may be `start`. Its slope must be negative.
LinePoint strong_wolfe(const std::function<LinePoint(double length)>& evaluate, const LinePoint& start,
                       double first_length);

}  // namespace tapegrad::detail
