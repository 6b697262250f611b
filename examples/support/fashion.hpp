// The Fashion-MNIST images, by Han Xiao, Kashif Rasul and Roland Vollgraf.
#pragma once

#include <tapegrad/core/tensor.hpp>

#include <filesystem>
#include <functional>

namespace example {

/// Where Debian's dataset-fashion-mnist puts them.
inline constexpr const char* fashion_folder = "/usr/share/datasets/fashion-mnist";

struct Images {
  tapegrad::Tensor pixels;  ///< [count, 1, 28, 28], from 0 to 1
  tapegrad::Tensor labels;  ///< [count], from 0 to 9
};

struct Fashion {
  Images train;
  Images test;
};

/// Reads the four IDX files in `folder`, gzipped or not.
Fashion load_fashion(const std::filesystem::path& folder);

/// The share of the images that `model` labels correctly.
double accuracy_on(const Images& images, const std::function<tapegrad::Tensor(const tapegrad::Tensor&)>& model);

}  // namespace example
