// Preparing data for training.
#pragma once

#include <tapegrad/nn/module.hpp>

#include <cstdint>
#include <vector>

namespace tapegrad::nn {

/// Options of `train_test_split`.
struct SplitOptions {
  double test_fraction = 0.25;  ///< the share of the rows that is held out, rounded up
  bool shuffle = true;          ///< false holds out the last rows, as for a time series
  std::uint64_t seed = 0;       ///< fixes the shuffle
};

/// The two parts of each tensor, in the order in which the tensors were given.
struct Split {
  std::vector<Tensor> train;  ///< to learn from
  std::vector<Tensor> test;   ///< held out
};

/// Divides the rows of all the tensors alike. Throws if either part would be empty.
Split train_test_split(const std::vector<Tensor>& tensors, const SplitOptions& options = {});

/// Options of `Standardize`.
struct StandardizeOptions {
  bool impute = false;  ///< NaN stands for a missing value: `fit` passes over it, and it is mapped to 0
};

/// Gives each feature, along the last axis, mean 0 and variance 1. As a module, it is saved with the model it is in.
/// Its statistics are float64, which suits values such as times, and its results have the float type of their input.
class Standardize : public Module {
 public:
  /// The identity, until it is fitted or loaded.
  explicit Standardize(std::int64_t features, StandardizeOptions options = {});

  /// Takes the statistics from the training data. A constant feature gets scale 1.
  void fit(const Tensor& samples);
  /// (x - mean) / scale.
  Tensor operator()(const Tensor& x) const;
  /// From standardised values back to the original units.
  Tensor inverse(const Tensor& standardized) const;
  /// `mean` and `scale`.
  Members members() override { return {{"mean", mean}, {"scale", scale}}; }

  Buffer mean;   ///< [features]
  Buffer scale;  ///< [features]: the standard deviation, without Bessel's correction

 private:
  const Tensor& checked(const Tensor& x) const;
  bool impute_;
};

}  // namespace tapegrad::nn
