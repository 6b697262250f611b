#pragma once

#include <tapegrad/core/tensor.hpp>

#include <filesystem>

namespace tapegrad {

/// Reads an IDX file, the format of MNIST, gzipped or not. Unsigned bytes stay uint8 and other integers widen to int64.
Tensor load_idx(const std::filesystem::path& path);

}  // namespace tapegrad
