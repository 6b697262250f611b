// What vmap gains in time and checkpoint in memory, and what gradcheck takes on a million parameters.
#include <tapegrad/tapegrad.hpp>

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <stdexcept>

#include "examples/support/program.hpp"

namespace tg = tapegrad;
namespace nn = tg::nn;
using tg::Tensor;

namespace {

double median_milliseconds(std::int64_t runs, const std::function<void()>& work) {
  std::vector<double> times;
  for (std::int64_t run = 0; run < runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void require_close(const Tensor& a, const Tensor& b) {
  if (!tg::allclose(a, b, {.rtol = 1e-3, .atol = 1e-4 * tg::max(tg::abs(b)).item<double>()})) {
    throw std::runtime_error("the two ways give different gradients");
  }
}

void per_sample_gradients(std::int64_t runs) {
  constexpr std::int64_t batch = 256;
  const nn::Sequential net(nn::Linear(16, 32), nn::Tanh(), nn::Linear(32, 32), nn::Tanh(), nn::Linear(32, 1));
  const tg::StateDict weights = net.state_dict();
  const Tensor x = tg::randn({batch, 16});
  const Tensor y = tg::randn({batch, 1});
  const auto loss = [&](const tg::StateDict& at, const Tensor& sample, const Tensor& target) {
    return tg::mse_loss(nn::functional_call(net, at, sample), target);
  };

  // Each way ends with every parameter's gradients stacked along a first axis.
  const auto looped = [&](const auto& gradient_at) {
    std::vector<std::vector<Tensor>> columns(weights.size());
    for (std::int64_t i = 0; i < batch; ++i) gradient_at(tg::select(x, 0, i), tg::select(y, 0, i), columns.begin());
    std::vector<Tensor> stacked;
    stacked.reserve(columns.size());
    for (const auto& column : columns) stacked.push_back(tg::stack(column));
    return stacked;
  };
  const auto by_grad = [&](const Tensor& sample, const Tensor& target, auto column) {
    for (const auto& entry : tg::grad(loss)(weights, sample, target)) (column++)->push_back(entry.second);
  };
  const auto by_backward = [&, parameters = net.parameters()](const Tensor& sample, const Tensor& target, auto column) {
    const tg::Gradients gradients = tg::backward(tg::mse_loss(net(sample), target));
    for (const tg::Parameter& parameter : parameters) (column++)->push_back(gradients[parameter]);
  };
  const auto mapped = [&] { return tg::vmap(tg::grad(loss), {.in_axes = {std::nullopt, 0, 0}})(weights, x, y); };
  require_close(mapped().at("0.weight"), looped(by_grad)[0]);
  require_close(mapped().at("0.weight"), looped(by_backward)[0]);

  const double with_vmap = median_milliseconds(runs, mapped);
  const auto report = [&](const char* way, double time) {
    std::cout << "  " << way << std::setw(8) << time << " ms, " << time / with_vmap << " times vmap's\n";
  };
  std::cout << "per-sample gradients of a 16-32-32-1 net at batch " << batch << "\n  vmap of grad    " << std::setw(8)
            << with_vmap << " ms\n";
  report("loop of grad    ", median_milliseconds(runs, [&] { looped(by_grad); }));
  report("loop of backward", median_milliseconds(runs, [&] { looped(by_backward); }));
}

void checkpointed_memory() {
  constexpr std::int64_t width = 256;
  std::vector<nn::Sequential> blocks(8);
  std::int64_t weight_bytes = 0;
  for (nn::Sequential& block : blocks) {
    for (int layer = 0; layer < 8; ++layer) {
      const nn::Linear linear(width, width);
      linear.parameters()[0].set_value(tg::randn({width, width}) / 16);  // keeps the gradients from vanishing
      block.push_back(linear);
      block.push_back(nn::Tanh());
    }
    weight_bytes += 4 * block.parameter_count();
  }

  // The weights are taken off the peak. Their gradients are not, since few of them exist yet by then.
  const Tensor x = tg::randn({2048, width});
  const auto measure = [&](const char* way, const auto& run_block) {
    Tensor gradient;
    tg::reset_peak_memory();
    const double time = median_milliseconds(3, [&] {
      Tensor hidden = x;
      for (const nn::Sequential& block : blocks) hidden = run_block(block, hidden);
      gradient = tg::backward(tg::mean(tg::square(hidden)))[blocks[0].parameters()[0]];
    });
    const double peak = static_cast<double>(tg::memory_stats().peak_bytes - weight_bytes) / (1 << 20);
    std::cout << "  " << way << std::setw(8) << peak << " MiB at the peak, " << time << " ms\n";
    return std::pair(peak, gradient);
  };
  std::cout << "one gradient of 64 layers of width " << width << " at batch " << x.size(0) << '\n';
  const auto plain = measure("plain           ", [](const auto& block, const Tensor& in) { return block(in); });
  const auto saving =
      measure("8 checkpoints   ", [](const auto& block, const Tensor& in) { return tg::checkpoint(block)(in); });
  require_close(saving.second, plain.second);
  std::cout << "  checkpoint needs " << saving.first / plain.first << " of the memory\n";
}

void large_gradcheck() {
  const nn::Sequential net(nn::Linear(1000, 1000), nn::Tanh(), nn::Linear(1000, 10));
  const double time = median_milliseconds(1, [&] {
    if (!tg::gradcheck(net, {tg::randn({4, 1000})}).ok()) throw std::runtime_error("the gradient check failed");
  });
  std::cout << "gradcheck of " << net.parameter_count() << " parameters takes " << time / 1000 << " s\n";
}

}  // namespace

int main(int argc, char** argv) {
  std::int64_t runs = 101;
  return example::run(argc, argv, "Measures vmap against a loop, checkpoint's memory, and gradcheck on a large net.",
                      {{"--runs", &runs, "Runs of the per-sample gradients, of which the median counts"}}, [&] {
                        std::cout << std::fixed << std::setprecision(2);
                        per_sample_gradients(runs);
                        checkpointed_memory();
                        large_gradcheck();
                      });
}
