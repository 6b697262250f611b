// The activation functions as modules, for use in a Sequential.
#pragma once

#include <tapegrad/nn/module.hpp>
#include <tapegrad/ops/activations.hpp>
#include <tapegrad/ops/elementwise.hpp>

namespace tapegrad::nn {

/// `relu` as a module.
struct ReLU : Module {
  /// Applies it.
  Tensor operator()(const Tensor& x) const { return relu(x); }
};

/// `tanh` as a module.
struct Tanh : Module {
  /// Applies it.
  Tensor operator()(const Tensor& x) const { return tanh(x); }
};

/// `sigmoid` as a module.
struct Sigmoid : Module {
  /// Applies it.
  Tensor operator()(const Tensor& x) const { return sigmoid(x); }
};

/// `silu` as a module.
struct SiLU : Module {
  /// Applies it.
  Tensor operator()(const Tensor& x) const { return silu(x); }
};

/// `elu` as a module.
struct ELU : Module {
  /// Applies it.
  Tensor operator()(const Tensor& x) const { return elu(x); }
};

/// `softplus` as a module.
struct Softplus : Module {
  /// Applies it.
  Tensor operator()(const Tensor& x) const { return softplus(x); }
};

/// `leaky_relu` as a module.
class LeakyReLU : public Module {
 public:
  /// With the op's options.
  explicit LeakyReLU(LeakyReluOptions options = {}) : options_(options) {}
  /// Applies it.
  Tensor operator()(const Tensor& x) const { return leaky_relu(x, options_); }

 private:
  LeakyReluOptions options_;
};

/// `gelu` as a module.
class GELU : public Module {
 public:
  /// With the op's options.
  explicit GELU(GeluOptions options = {}) : options_(options) {}
  /// Applies it.
  Tensor operator()(const Tensor& x) const { return gelu(x, options_); }

 private:
  GeluOptions options_;
};

/// `softmax` as a module.
class Softmax : public Module {
 public:
  /// Along `axis`.
  explicit Softmax(Axis axis) : axis_(axis) {}
  /// Applies it.
  Tensor operator()(const Tensor& x) const { return softmax(x, axis_); }

 private:
  Axis axis_;
};

/// `log_softmax` as a module.
class LogSoftmax : public Module {
 public:
  /// Along `axis`.
  explicit LogSoftmax(Axis axis) : axis_(axis) {}
  /// Applies it.
  Tensor operator()(const Tensor& x) const { return log_softmax(x, axis_); }

 private:
  Axis axis_;
};

}  // namespace tapegrad::nn
