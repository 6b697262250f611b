// The ops that a function applied to its arguments, in a form that can be run again without the function.
#pragma once

#include <tapegrad/autograd/detail/tree.hpp>

#include <string_view>

namespace tapegrad::detail {

struct Captured {
  /// The arguments, then every other tensor that the ops read: parameters, random numbers, detached values.
  std::vector<Tensor> inputs;
  /// What the function gave. These have no derivatives.
  std::vector<Tensor> outputs;
  /// From inputs of the same values to the outputs. It holds no tensors.
  FlatFunction replay;
};

/// Runs `function` once. What it computes from its arguments is recorded on no tape.
Captured capture(std::string_view who, const FlatFunction& function, const std::vector<Tensor>& arguments);

/// Whether `x` was computed from the arguments of the function that is being captured, which must be the innermost.
bool is_captured(const Tensor& x);

}  // namespace tapegrad::detail
