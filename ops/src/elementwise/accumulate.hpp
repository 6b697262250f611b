#pragma once

#include <tapegrad/core/tensor.hpp>

namespace tapegrad::detail {

/// sum += term for float tensors of one shape and dtype. It works in place where nothing else can see the storage.
void accumulate(Tensor& sum, Tensor term);

}  // namespace tapegrad::detail
