// Losses. A target of the wrong shape throws; it is never broadcast.
#pragma once

#include <tapegrad/core/tensor.hpp>

#include <cstdint>
#include <optional>

namespace tapegrad {

/// How the samples' losses are combined.
enum class LossReduction : std::uint8_t { Mean, Sum, None };

/// Options of the simple losses.
struct LossOptions {
  LossReduction reduction = LossReduction::Mean;  ///< how the elements' losses are combined
};
/// The squared difference.
Tensor mse_loss(const Tensor& x, const Tensor& target, const LossOptions& options = {});
/// The absolute difference.
Tensor l1_loss(const Tensor& x, const Tensor& target, const LossOptions& options = {});
/// The cross-entropy between `sigmoid(logits)` and probabilities, without overflow.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const LossOptions& options = {});

/// Options of `huber_loss`.
struct HuberLossOptions {
  LossReduction reduction = LossReduction::Mean;  ///< how the elements' losses are combined
  double delta = 1;                               ///< where the parabola turns into a line
};
/// Half the squared difference up to `delta`, and linear beyond.
Tensor huber_loss(const Tensor& x, const Tensor& target, const HuberLossOptions& options = {});

/// Options of `nll_loss`.
struct NllLossOptions {
  std::optional<Tensor> weight = {};              ///< for each class; the mean divides by the targets' weights
  std::int64_t ignore_index = -100;               ///< a target that does not count
  LossReduction reduction = LossReduction::Mean;  ///< how the samples' losses are combined
};
/// Minus the log-probability of each target class. Classes lie along axis 1, or axis 0 of a single sample.
Tensor nll_loss(const Tensor& log_probs, const Tensor& target, const NllLossOptions& options = {});

/// Options of `cross_entropy`.
struct CrossEntropyOptions {
  std::optional<Tensor> weight = {};              ///< for each class
  std::int64_t ignore_index = -100;               ///< a target that does not count
  LossReduction reduction = LossReduction::Mean;  ///< how the samples' losses are combined
  double label_smoothing = 0;                     ///< the share of each target that is spread over all classes
};
/// `nll_loss` of `log_softmax(logits)`. An integer target holds class numbers, a float one probabilities.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

}  // namespace tapegrad
