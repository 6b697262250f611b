// Newton's method on Rosenbrock's function. Only the function is written out: grad and hessian supply the rest.
#include <tapegrad/tapegrad.hpp>

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <stdexcept>

#include "examples/support/program.hpp"

namespace tg = tapegrad;
using tg::Tensor;

namespace {

struct Settings {
  std::int64_t dimensions = 2;
  std::int64_t steps = 500;
};

/// A narrow curved valley, whose lowest point is at (1, 1, ...).
Tensor rosenbrock(const Tensor& x) {
  const Tensor front = tg::slice(x, 0, 0, -1);
  const Tensor back = tg::slice(x, 0, 1, x.size(0));
  return tg::sum((100 * tg::square(back - (front * front))) + tg::square(1 - front));
}

/// Far from the minimum a full Newton step can go uphill. Adding to the Hessian's diagonal shortens the step and
/// turns it toward the gradient, until it does not.
Tensor damped_step(const Tensor& x, double value, const Tensor& gradient) {
  const Tensor hessian = tg::hessian(rosenbrock)(x);
  for (double damping = 0;; damping = std::max(4 * damping, 0.01)) {
    Tensor next = x - tg::solve(hessian + (damping * tg::eye(x.size(0), tg::float64)), gradient);
    if (rosenbrock(next).item<double>() <= value) return next;
  }
}

void minimise(const Settings& settings) {
  if (settings.dimensions < 2) throw std::runtime_error("--dimensions must be at least 2");
  Tensor x = tg::concat({tg::tensor({-1.2}), tg::ones({settings.dimensions - 1}, tg::float64)});
  std::cout << "step        value   |gradient|\n";
  for (std::int64_t step = 0; step <= settings.steps; ++step) {
    const auto [value, gradient] = tg::value_and_grad(rosenbrock)(x);
    const auto slope = tg::norm(gradient).item<double>();
    std::cout << std::setw(4) << step << std::scientific << std::setprecision(3) << std::setw(13)
              << value.item<double>() << std::setw(13) << slope << '\n';
    if (slope < 1e-6) {
      std::cout << "stationary at " << std::setprecision(6) << x << '\n';
      return;
    }
    x = damped_step(x, value.item<double>(), gradient);
  }
  throw std::runtime_error("no convergence; allow more --steps");
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  return example::run(
      argc, argv, "Minimises Rosenbrock's function with Newton's method.",
      {{"--dimensions", &settings.dimensions, "The number of variables. From 4 on, there is a local minimum too"},
       {"--steps", &settings.steps, "The most Newton steps"}},
      [&] { minimise(settings); });
}
