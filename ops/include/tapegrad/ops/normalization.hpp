// Each of these scales by `weight` and shifts by `bias` after it has normalised, where they are given.
#pragma once

#include <tapegrad/core/tensor.hpp>

#include <cstdint>
#include <optional>

namespace tapegrad {

/// Options of `layer_norm` and `group_norm`.
struct NormalizeOptions {
  double eps = 1e-5;  ///< added to the variance
};
/// Gives the last axis mean 0 and variance 1.
Tensor layer_norm(const Tensor& x, const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                  const NormalizeOptions& options = {});
/// Gives mean 0 and variance 1 to each of `groups` sets of channels in each sample of [batch, channels, ...].
Tensor group_norm(const Tensor& x, std::int64_t groups, const std::optional<Tensor>& weight = {},
                  const std::optional<Tensor>& bias = {}, const NormalizeOptions& options = {});

/// Options of `rms_norm`.
struct RmsNormOptions {
  std::optional<double> eps = {};  ///< added to the mean square; by default the dtype's epsilon
};
/// Gives the last axis a mean square of 1.
Tensor rms_norm(const Tensor& x, const std::optional<Tensor>& weight = {}, const RmsNormOptions& options = {});

/// Options of `batch_norm`. It uses the batch's own statistics unless both of these are given.
struct BatchNormOptions {
  std::optional<Tensor> mean = {};      ///< for each channel
  std::optional<Tensor> variance = {};  ///< for each channel
  double eps = 1e-5;                    ///< added to the variance
};
/// Gives each channel of [batch, channels, ...] mean 0 and variance 1.
Tensor batch_norm(const Tensor& x, const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                  const BatchNormOptions& options = {});

}  // namespace tapegrad
