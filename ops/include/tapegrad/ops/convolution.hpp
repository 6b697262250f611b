// Convolution and pooling. Inputs are [batch, channels, ...], or one sample without the batch axis.
#pragma once

#include <tapegrad/core/tensor.hpp>

#include <cstdint>
#include <optional>

namespace tapegrad {

/// One number for both image axes, or `{height, width}`.
struct Size2d {
  /// The same along both axes.
  template <detail::Integer T>
  constexpr Size2d(T both) : Size2d(both, both) {}
  /// One for each axis.
  constexpr Size2d(detail::Whole down, detail::Whole across) : height(down), width(across) {}

  std::int64_t height;  ///< along the second last axis
  std::int64_t width;   ///< along the last axis
};

/// Options of `conv1d`.
struct Conv1dOptions {
  std::int64_t stride = 1;    ///< the step between windows
  std::int64_t padding = 0;   ///< zeros at each end
  std::int64_t dilation = 1;  ///< the step inside a window
  std::int64_t groups = 1;    ///< sets of channels that do not mix
};
/// Cross-correlation with `weight` of shape [out, in / groups, width].
Tensor conv1d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const Conv1dOptions& options = {});

/// Options of `conv2d`.
struct Conv2dOptions {
  Size2d stride = 1;        ///< the step between windows
  Size2d padding = 0;       ///< zeros on each side
  Size2d dilation = 1;      ///< the step inside a window
  std::int64_t groups = 1;  ///< sets of channels that do not mix
};
/// Cross-correlation with `weight` of shape [out, in / groups, height, width].
Tensor conv2d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const Conv2dOptions& options = {});

/// Options of `conv_transpose2d`.
struct ConvTranspose2dOptions {
  Size2d stride = 1;          ///< that of the convolution being transposed
  Size2d padding = 0;         ///< that of the convolution being transposed
  Size2d output_padding = 0;  ///< more rows and columns at the end of the result; less than the stride
};
/// The transpose of `conv2d`, with `weight` of shape [in, out, height, width].
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias = {},
                        const ConvTranspose2dOptions& options = {});

/// Options of `max_pool2d` and `avg_pool2d`.
struct Pool2dOptions {
  std::optional<Size2d> stride = {};  ///< the step between windows; by default the window
  Size2d padding = 0;                 ///< on each side; at most half the window
};
/// The largest element of each window. In a tie the first gets the gradient.
Tensor max_pool2d(const Tensor& x, Size2d window, const Pool2dOptions& options = {});
/// The mean of each window, with the padding counted as zeros.
Tensor avg_pool2d(const Tensor& x, Size2d window, const Pool2dOptions& options = {});

}  // namespace tapegrad
