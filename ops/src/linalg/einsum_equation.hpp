// Reading an equation in Einstein's notation.
#pragma once

#include <tapegrad/core/tensor.hpp>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tapegrad::detail {

/// One character for each axis. Those that "..." stands for are digits, counted from the last so that they broadcast.
using Labels = std::string;

/// An equation that fits its operands, with the ellipses and an implicit output written out.
struct Equation {
  std::vector<Labels> inputs;
  Labels output;
  std::array<std::int64_t, 128> sizes{};  ///< by label, after broadcasting

  std::int64_t size(char label) const { return sizes.at(static_cast<std::size_t>(label)); }
  Shape shape(std::string_view labels) const;
};

inline bool has_label(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

/// Throws if `written` is malformed, or does not fit the ranks and sizes of `operands`.
Equation parse_equation(std::string_view written, const std::vector<Tensor>& operands);

}  // namespace tapegrad::detail
