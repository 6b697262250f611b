#include <tapegrad/autograd/backward.hpp>
#include <tapegrad/core/factories.hpp>
#include <tapegrad/ops/products.hpp>
#include <tapegrad/ops/reductions.hpp>

#include <algorithm>
#include <cstdint>

#include "tests/fuzz/targets.hpp"

namespace fuzz {
namespace {

namespace tg = tapegrad;
using tg::Tensor;

/// Before the equation and a zero byte come the operands' shapes, as digits with commas between the operands.
bool runs_einsum(std::string_view input) {
  const std::size_t end = std::min(input.find('\0'), input.size());
  std::vector<std::vector<std::int64_t>> shapes(1);
  for (const char digit : input.substr(0, std::min<std::size_t>(end, 14))) {
    if (digit == ',') {
      shapes.emplace_back();
    } else {
      shapes.back().push_back(digit & 3);
    }
  }
  std::vector<Tensor> operands;
  Tensor total;
  try {
    for (const auto& shape : shapes) operands.push_back(tg::ones(shape, tg::float64).trace());
    total = sum(tg::einsum(input.substr(std::min(end + 1, input.size())), operands));
  } catch (const tg::Error&) {
    return false;
  }
  // The result is linear in each operand, so at all ones each gradient sums to what the result does.
  const tg::Gradients gradients = backward(total);
  for (const Tensor& operand : operands) require(sum(gradients[operand]).item<double>() == total.item<double>());
  return true;
}

}  // namespace

Target einsum() {
  using namespace std::string_literals;
  return {runs_einsum, {"23,32\0ij,jk->ik"s, "33\0ii"s, "2123,332\0...ij, ...jk -> ...ik"s, "2,23,3,\0a,aB,B,->"s}};
}

}  // namespace fuzz
