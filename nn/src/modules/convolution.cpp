#include <tapegrad/nn/convolution.hpp>
#include <tapegrad/ops/layout.hpp>

#include "nn/src/checks.hpp"
#include "nn/src/modules/weights.hpp"

namespace tapegrad::nn {

using namespace detail;

namespace {

/// A weight of shape [first, second / groups, window...].
Parameter filters(std::string_view who, std::int64_t first, std::int64_t second, std::int64_t groups,
                  const Shape& window) {
  divided(who, first, "the channels", groups, "the groups");
  Shape shape{first, divided(who, second, "the channels", groups, "the groups")};
  for (const std::int64_t size : window) shape.push_back(positive(who, "the window", size));
  return scaled_uniform(shape, shape.numel() / first);
}

/// A sequence is pooled as an image of one row.
Pool2dOptions for_rows(std::int64_t window, const Pool1dOptions& options) {
  return {.stride = Size2d(1, options.stride.value_or(window)), .padding = {0, options.padding}};
}

Tensor as_rows(std::string_view who, const Tensor& x) {
  if (x.rank() != 2 && x.rank() != 3) {
    fail(who, "needs [batch, channels, length] or [channels, length], but got ", x.shape());
  }
  return unsqueeze(x, -2);
}

}  // namespace

Conv1d::Conv1d(std::int64_t in, std::int64_t out, std::int64_t window, Conv1dOptions options)
    : weight(filters("Conv1d", out, in, options.groups, {window})),
      bias(bias_for(weight, out, options.bias)),
      options_{options.stride, options.padding, options.dilation, options.groups} {}

Tensor Conv1d::operator()(const Tensor& x) const { return conv1d(x, weight, if_defined(bias), options_); }

Conv2d::Conv2d(std::int64_t in, std::int64_t out, Size2d window, Conv2dOptions options)
    : weight(filters("Conv2d", out, in, options.groups, {window.height, window.width})),
      bias(bias_for(weight, out, options.bias)),
      options_{options.stride, options.padding, options.dilation, options.groups} {}

Tensor Conv2d::operator()(const Tensor& x) const { return conv2d(x, weight, if_defined(bias), options_); }

ConvTranspose2d::ConvTranspose2d(std::int64_t in, std::int64_t out, Size2d window, ConvTranspose2dOptions options)
    : weight(filters("ConvTranspose2d", in, out, 1, {window.height, window.width})),
      bias(bias_for(weight, out, options.bias)),
      options_{options.stride, options.padding, options.output_padding} {}

Tensor ConvTranspose2d::operator()(const Tensor& x) const {
  return conv_transpose2d(x, weight, if_defined(bias), options_);
}

MaxPool1d::MaxPool1d(std::int64_t window, Pool1dOptions options)
    : rows_(Size2d(1, window), for_rows(window, options)) {}

Tensor MaxPool1d::operator()(const Tensor& x) const { return squeeze(rows_(as_rows("MaxPool1d", x)), -2); }

AvgPool1d::AvgPool1d(std::int64_t window, Pool1dOptions options)
    : rows_(Size2d(1, window), for_rows(window, options)) {}

Tensor AvgPool1d::operator()(const Tensor& x) const { return squeeze(rows_(as_rows("AvgPool1d", x)), -2); }

}  // namespace tapegrad::nn
