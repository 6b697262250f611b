#pragma once

#include <tapegrad/autograd/transforms.hpp>

namespace tapegrad::detail {

std::vector<Tensor> picked(const std::vector<Tensor>& tensors, const std::vector<std::size_t>& positions);

/// The derivatives, with zeros like their owners in place of the undefined ones.
std::vector<Tensor> or_zeros(std::vector<Tensor> derivatives, const std::vector<Tensor>& owners);

/// The positions of the chosen arguments' leaves. Throws for an argument that holds only integers.
std::vector<std::size_t> variable_positions(const Arguments& arguments, const std::vector<std::size_t>& chosen);

}  // namespace tapegrad::detail
