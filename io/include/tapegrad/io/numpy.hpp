#pragma once

#include <tapegrad/core/state_dict.hpp>
#include <tapegrad/core/tensor.hpp>

#include <filesystem>

namespace tapegrad {

/// Writes a `.npy` file. It is replaced in one step: after a failure or a kill the old one is whole.
void save_npy(const std::filesystem::path& path, const Tensor& x);

/// Reads a `.npy` file. float16 widens to float32, and integers other than uint8 to int64.
Tensor load_npy(const std::filesystem::path& path);

/// Options of `save_npz`.
struct NpzOptions {
  bool compress = false;  ///< deflate the arrays, as `numpy.savez_compressed` does
};

/// Writes a `.npz` file, in one step like `save_npy`. Throws if the library was built without libzip.
void save_npz(const std::filesystem::path& path, const StateDict& tensors, const NpzOptions& options = {});

/// Reads a `.npz` file. Names lose their `.npy`. Throws if the library was built without libzip.
StateDict load_npz(const std::filesystem::path& path);

}  // namespace tapegrad
