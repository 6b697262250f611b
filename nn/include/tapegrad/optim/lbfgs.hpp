#pragma once

#include <tapegrad/core/parameter.hpp>
#include <tapegrad/core/state_dict.hpp>

#include <cstdint>
#include <functional>
#include <vector>

namespace tapegrad::optim {

/// Options of `LBFGS`.
struct LBFGSOptions {
  double lr = 1;                    ///< the first step length that each search tries
  std::int64_t max_iter = 20;       ///< the most iterations in one `step`
  double tolerance_grad = 1e-7;     ///< it stops when no element of the gradient is larger
  double tolerance_change = 1e-9;   ///< it stops when the loss, or every parameter, changes by less
  std::int64_t history_size = 100;  ///< the iterations that it remembers; each takes 16 bytes per element
};

/// Limited-memory BFGS with a strong Wolfe line search, for smooth losses over all the data.
class LBFGS {
 public:
  /// Frozen parameters are left alone.
  explicit LBFGS(const std::vector<Parameter>& parameters, const LBFGSOptions& options = {});

  /// Minimises `loss()`, which computes a scalar from the parameters, and returns its final value.
  /// It backs away from points where the loss or its gradient is not finite, and throws if it starts at one.
  /// If anything throws, the parameters and the history are as they were.
  double step(const std::function<Tensor()>& loss);

  /// The history.
  StateDict state_dict() const;
  /// Replaces it. If anything does not fit, it changes nothing and throws.
  void load_state_dict(const StateDict& state);

 private:
  std::vector<Parameter> parameters_;
  LBFGSOptions options_;
  std::vector<Tensor> moves_;    // of all the trainable elements, oldest first
  std::vector<Tensor> changes_;  // of the gradient, over each move
};

}  // namespace tapegrad::optim
