// A custom op with a wrong gradient sits in the middle of a small network. gradcheck finds it, and says what is wrong.
#include <tapegrad/tapegrad.hpp>

#include <iostream>
#include <stdexcept>

#include "examples/support/program.hpp"

namespace tg = tapegrad;
using tg::Tensor;

namespace {

/// exp(-x^2), whose derivative is -2 x exp(-x^2). The slip is to lose that 2.
auto bump(bool with_slip) {
  return tg::custom_op(
      "bump", [](const Tensor& x) { return tg::exp(-x * x); },
      [with_slip](const Tensor& grad, const Tensor& result, const Tensor& x) {
        return with_slip ? -grad * x * result : -2 * grad * x * result;
      });
}

tg::GradCheckReport check(bool with_slip, std::uint64_t seed) {
  tg::seed(seed);
  const tg::nn::Sequential net(tg::nn::Linear(3, 4), bump(with_slip), tg::nn::Linear(4, 2), tg::nn::LogSoftmax(-1));
  return tg::gradcheck(net, {tg::randn({5, 3})}, {.order = 2});
}

}  // namespace

int main(int argc, char** argv) {
  std::uint64_t seed = 0;
  return example::run(argc, argv, "Checks a network that has a wrong custom gradient, and again after the fix.",
                      {{"--seed", &seed, "Fixes the weights and the inputs"}}, [&] {
                        const tg::GradCheckReport before = check(true, seed);
                        const tg::GradCheckReport after = check(false, seed);
                        std::cout << "With the slip:\n" << before << "\n\nWithout it:\n" << after << '\n';
                        if (before.culprit() != "bump" || !after.ok()) throw std::runtime_error("a verdict is wrong");
                      });
}
