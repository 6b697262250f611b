// Convolution and pooling layers. Inputs are [batch, channels, ...], or one sample without the batch axis.
#pragma once

#include <tapegrad/nn/module.hpp>
#include <tapegrad/ops/convolution.hpp>

#include <cstdint>
#include <optional>

namespace tapegrad::nn {

/// Options of `Conv1d`.
struct Conv1dOptions {
  std::int64_t stride = 1;    ///< the step between windows
  std::int64_t padding = 0;   ///< zeros at each end
  std::int64_t dilation = 1;  ///< the step inside a window
  std::int64_t groups = 1;    ///< sets of channels that do not mix
  bool bias = true;           ///< whether it has one
};

/// `conv1d` with weights of its own.
class Conv1d : public Module {
 public:
  /// From `in` channels to `out`.
  Conv1d(std::int64_t in, std::int64_t out, std::int64_t window, Conv1dOptions options = {});
  /// Applies it.
  Tensor operator()(const Tensor& x) const;
  /// `weight` and `bias`.
  Members members() override { return {{"weight", weight}, {"bias", bias}}; }

  Parameter weight;  ///< [out, in / groups, window]
  Parameter bias;    ///< [out], or undefined

 private:
  tapegrad::Conv1dOptions options_;
};

/// Options of `Conv2d`.
struct Conv2dOptions {
  Size2d stride = 1;        ///< the step between windows
  Size2d padding = 0;       ///< zeros on each side
  Size2d dilation = 1;      ///< the step inside a window
  std::int64_t groups = 1;  ///< sets of channels that do not mix
  bool bias = true;         ///< whether it has one
};

/// `conv2d` with weights of its own.
class Conv2d : public Module {
 public:
  /// From `in` channels to `out`.
  Conv2d(std::int64_t in, std::int64_t out, Size2d window, Conv2dOptions options = {});
  /// Applies it.
  Tensor operator()(const Tensor& x) const;
  /// `weight` and `bias`.
  Members members() override { return {{"weight", weight}, {"bias", bias}}; }

  Parameter weight;  ///< [out, in / groups, height, width]
  Parameter bias;    ///< [out], or undefined

 private:
  tapegrad::Conv2dOptions options_;
};

/// Options of `ConvTranspose2d`.
struct ConvTranspose2dOptions {
  Size2d stride = 1;          ///< that of the convolution being transposed
  Size2d padding = 0;         ///< that of the convolution being transposed
  Size2d output_padding = 0;  ///< more rows and columns at the end of the result; less than the stride
  bool bias = true;           ///< whether it has one
};

/// `conv_transpose2d` with weights of its own.
class ConvTranspose2d : public Module {
 public:
  /// From `in` channels to `out`.
  ConvTranspose2d(std::int64_t in, std::int64_t out, Size2d window, ConvTranspose2dOptions options = {});
  /// Applies it.
  Tensor operator()(const Tensor& x) const;
  /// `weight` and `bias`.
  Members members() override { return {{"weight", weight}, {"bias", bias}}; }

  Parameter weight;  ///< [in, out, height, width]
  Parameter bias;    ///< [out], or undefined

 private:
  tapegrad::ConvTranspose2dOptions options_;
};

/// Options of `MaxPool1d` and `AvgPool1d`.
struct Pool1dOptions {
  std::optional<std::int64_t> stride = {};  ///< the step between windows; by default the window
  std::int64_t padding = 0;                 ///< at each end; at most half the window
};

/// `max_pool2d` as a module.
class MaxPool2d : public Module {
 public:
  /// With the op's arguments.
  explicit MaxPool2d(Size2d window, Pool2dOptions options = {}) : window_(window), options_(options) {}
  /// Applies it.
  Tensor operator()(const Tensor& x) const { return max_pool2d(x, window_, options_); }

 private:
  Size2d window_;
  Pool2dOptions options_;
};

/// `avg_pool2d` as a module.
class AvgPool2d : public Module {
 public:
  /// With the op's arguments.
  explicit AvgPool2d(Size2d window, Pool2dOptions options = {}) : window_(window), options_(options) {}
  /// Applies it.
  Tensor operator()(const Tensor& x) const { return avg_pool2d(x, window_, options_); }

 private:
  Size2d window_;
  Pool2dOptions options_;
};

/// The largest element of each window along the last axis.
class MaxPool1d : public Module {
 public:
  /// With windows of this length.
  explicit MaxPool1d(std::int64_t window, Pool1dOptions options = {});
  /// Applies it.
  Tensor operator()(const Tensor& x) const;

 private:
  MaxPool2d rows_;
};

/// The mean of each window along the last axis, with the padding counted as zeros.
class AvgPool1d : public Module {
 public:
  /// With windows of this length.
  explicit AvgPool1d(std::int64_t window, Pool1dOptions options = {});
  /// Applies it.
  Tensor operator()(const Tensor& x) const;

 private:
  AvgPool2d rows_;
};

}  // namespace tapegrad::nn
