// Forward mode: each tensor carries its tangent, and each op computes both.
#pragma once

#include <tapegrad/autograd/transforms.hpp>

namespace tapegrad::detail {

/// The results of `function` and their tangents. An input whose tangent is undefined is a constant;
/// the other tangents must have their inputs' shapes and dtypes.
Derivatives push_forward(const FlatFunction& function, const std::vector<Tensor>& inputs,
                         const std::vector<Tensor>& tangents);

}  // namespace tapegrad::detail
