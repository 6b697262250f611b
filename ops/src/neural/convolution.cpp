#include <tapegrad/ops/convolution.hpp>

#include "ops/src/neural/convolution_op.hpp"
#include "ops/src/neural/operands.hpp"

namespace tapegrad {

using namespace detail;

namespace {

/// Checks the ranks of a convolution over `axes` image axes, and says whether `x` has a batch axis.
bool has_batch(std::string_view op, int axes, const Tensor& x, const Tensor& weight) {
  const std::string_view image = axes == 1 ? "width]" : "height, width]";
  if (x.rank() != axes + 1 && x.rank() != axes + 2) {
    fail(op, "needs an input of [batch, channels, ", image, " or [channels, ", image, ", but got ", x.shape());
  }
  if (weight.rank() != axes + 2) fail(op, "needs a weight with ", axes + 2, " axes, but got ", weight.shape());
  return x.rank() == axes + 2;
}

/// One image axis is the case of two with a height of 1.
Tensor convolution(std::string_view op, int axes, const Tensor& x, const Tensor& weight,
                   const std::optional<Tensor>& bias, const Conv2dOptions& options) {
  const bool batched = has_batch(op, axes, x, weight);
  const DType dtype = common_float(op, x, weight, bias);
  const int64_t groups = options.groups;
  const int64_t channels = x.size(-axes - 1);
  const int64_t outputs = weight.size(0);
  if (groups < 1) fail(op, "the groups must be at least 1, but are ", groups);
  if (outputs % groups != 0)
    fail(op, groups, " groups do not divide the ", outputs, " outputs of the weight ", weight.shape());
  if (const int64_t wanted = checked_product(op, weight.size(1), groups); channels != wanted) {
    fail(op, "the input ", x.shape(), " has ", channels, " channels, but the weight ", weight.shape(),
         " with groups = ", groups, " needs ", wanted);
  }
  require_shape(op, "bias", bias, {outputs}, "a weight", weight.shape());

  const auto height = [&](const Tensor& image) { return axes == 1 ? 1 : image.size(-2); };
  const Windows down =
      counted(op, "height",
              {height(x), height(weight), options.stride.height, options.padding.height, options.dilation.height});
  const Windows across = counted(
      op, "width", {x.size(-1), weight.size(-1), options.stride.width, options.padding.width, options.dilation.width});
  const auto as_images = [&](const Tensor& operand) {
    return cast(axes == 1 ? unsqueeze(operand, -2) : operand, dtype);
  };
  Tensor result = convolve({op, batched ? x.size(0) : 1, groups, weight.size(1), outputs / groups, down, across},
                           as_images(batched ? x : unsqueeze(x, 0)), as_images(weight),
                           bias ? std::optional(cast(*bias, dtype)) : std::nullopt);
  if (axes == 1) result = squeeze(result, 2);
  return batched ? result : squeeze(result, 0);
}

/// The windows of the convolution whose output has the size `given.size`.
Windows transposed_windows(std::string_view op, std::string_view axis, Windows given, int64_t output_padding) {
  check_ranges(op, axis, given);
  if (output_padding < 0 || output_padding >= given.stride) {
    fail(op, "the output padding must be from 0 to less than the stride of ", given.stride, ", but is ",
         output_padding);
  }
  const int64_t padded = checked_product(op, given.size - 1, given.stride) + given.taps + output_padding;
  given.size = padded - (2 * given.padding);
  if (given.size < 1)
    fail(op, "a padding of ", given.padding, " on each side leaves nothing of a ", axis, " of ", padded);
  return counted(op, axis, given);
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias, const Conv1dOptions& options) {
  return convolution("conv1d", 1, x, weight, bias,
                     {{1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups});
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias, const Conv2dOptions& options) {
  return convolution("conv2d", 2, x, weight, bias, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                        const ConvTranspose2dOptions& options) {
  constexpr std::string_view op = "conv_transpose2d";
  const bool batched = has_batch(op, 2, x, weight);
  const DType dtype = common_float(op, x, weight, bias);
  if (x.size(-3) != weight.size(0)) {
    fail(op, "the input ", x.shape(), " has ", x.size(-3), " channels, but the weight ", weight.shape(), " needs ",
         weight.size(0));
  }
  require_shape(op, "bias", bias, {weight.size(1)}, "a weight", weight.shape());
  const Windows down =
      transposed_windows(op, "height", {x.size(-2), weight.size(2), options.stride.height, options.padding.height},
                         options.output_padding.height);
  const Windows across =
      transposed_windows(op, "width", {x.size(-1), weight.size(3), options.stride.width, options.padding.width},
                         options.output_padding.width);
  Tensor result = convolve_transposed({op, batched ? x.size(0) : 1, 1, weight.size(1), weight.size(0), down, across},
                                      cast(batched ? x : unsqueeze(x, 0), dtype), cast(weight, dtype));
  if (bias) result += reshape(*bias, {weight.size(1), 1, 1});
  return batched ? result : squeeze(result, 0);
}

}  // namespace tapegrad
