#pragma once

#include <tapegrad/core/tensor.hpp>

#include <string>

#include "io/src/source.hpp"

namespace tapegrad::detail {

/// Whether the first bytes are those of the .npy format. It reads them.
bool read_npy_magic(Source& source);
/// Reads all that follows them.
Tensor read_npy_body(Source& source);

/// All that comes before the row-major elements of `x`.
std::string npy_header(const Tensor& x);

}  // namespace tapegrad::detail
