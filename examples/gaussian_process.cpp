// Gaussian process regression. L-BFGS fits the kernel, by gradients that pass through a Cholesky factorisation.
#include <tapegrad/tapegrad.hpp>

#include <cmath>
#include <iomanip>
#include <iostream>
#include <numbers>

#include "examples/support/plot.hpp"
#include "examples/support/program.hpp"

namespace tg = tapegrad;
namespace nn = tg::nn;

namespace {

struct Settings {
  std::int64_t points = 60;
  double noise = 0.2;
  std::uint64_t seed = 0;
  std::filesystem::path plot = "gaussian_process.svg";
};

struct Prediction {
  tg::Tensor mean;
  tg::Tensor stddev;
};

/// Inputs and outputs are columns. The parameters are logarithms, which keeps what they stand for positive.
struct GaussianProcess : nn::Module {
  tg::Parameter log_length{tg::tensor(0.0)};
  tg::Parameter log_height{tg::tensor(0.0)};
  tg::Parameter log_noise{tg::tensor(0.0)};

  nn::Members members() override {
    return {{"log_length", log_length}, {"log_height", log_height}, {"log_noise", log_noise}};
  }

  tg::Tensor kernel(const tg::Tensor& a, const tg::Tensor& b) const {
    const tg::Tensor distance = (a - tg::swap_axes(b, 0, 1)) / tg::exp(log_length);
    return tg::exp((2 * log_height) - (tg::square(distance) / 2));
  }

  /// The Cholesky factor of the observations' covariance.
  tg::Tensor factor(const tg::Tensor& x) const {
    const tg::Tensor jitter = 1e-9 * tg::exp(2 * log_height);  // keeps it positive definite wherever the search goes
    return tg::cholesky(kernel(x, x) + ((tg::exp(2 * log_noise) + jitter) * tg::eye(x.size(0), tg::float64)));
  }

  /// Minus the log marginal likelihood, for each point.
  tg::Tensor loss(const tg::Tensor& x, const tg::Tensor& y) const {
    const tg::Tensor lower = factor(x);
    const tg::Tensor misfit = tg::mean(tg::square(tg::solve_triangular(lower, y))) / 2;
    return misfit + tg::mean(tg::log(tg::diagonal(lower))) + (std::log(2 * std::numbers::pi) / 2);
  }

  Prediction predict(const tg::Tensor& x, const tg::Tensor& y, const tg::Tensor& at) const {
    const tg::Tensor lower = factor(x);
    const tg::Tensor whitened = tg::solve_triangular(lower, kernel(x, at));
    const tg::Tensor variance = tg::exp(2 * log_height) - tg::sum(tg::square(whitened), 0);
    return {.mean = tg::sum(whitened * tg::solve_triangular(lower, y), 0),
            .stddev = tg::sqrt(tg::maximum(variance, 0))};
  }
};

tg::Tensor truth(const tg::Tensor& x) { return tg::sin(2 * x) + (x / 3); }

void fit(const Settings& settings) {
  tg::seed(settings.seed);
  // No point lies between -0.6 and 0.6, and the band widens there.
  const tg::Tensor spread = (tg::rand({settings.points, 1}, tg::float64) - 0.5) * 7;
  const tg::Tensor x = spread + (0.6 * tg::sign(spread));
  const tg::Tensor y = truth(x) + (settings.noise * tg::randn_like(x));

  const GaussianProcess process;
  tg::optim::LBFGS lbfgs(process.parameters(), {.max_iter = 5});
  std::cout << std::fixed << std::setprecision(4);
  for (int round = 1; round <= 5; ++round) {
    std::cout << "round " << round << "  loss " << lbfgs.step([&] { return process.loss(x, y); }) << '\n' << std::flush;
  }

  const tg::NoGrad no_grad;
  const tg::Tensor at = tg::unsqueeze(tg::linspace(-5, 5, 200, tg::float64), 1);
  const auto [mean, stddev] = process.predict(x, y, at);
  example::Plot plot({.title = "Gaussian process", .x_label = "x", .y_label = "y"});
  plot.band(at, mean - (2 * stddev), mean + (2 * stddev), {.label = "95% interval"})
      .line(at, truth(at), {.label = "truth", .colour = 1})
      .line(at, mean, {.label = "mean"})
      .points(x, y, {.label = "data", .colour = 7});
  example::save_svg(settings.plot, {plot});
  std::cout << "length " << tg::exp(process.log_length).item<double>() << "  height "
            << tg::exp(process.log_height).item<double>() << "  noise " << tg::exp(process.log_noise).item<double>()
            << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  return example::run(argc, argv, "Fits a Gaussian process to noisy points on a curve, and draws the fit.",
                      {{"--points", &settings.points, "How many points to make"},
                       {"--noise", &settings.noise, "The standard deviation of their noise, which the fit should find"},
                       {"--seed", &settings.seed, "Fixes the points"},
                       {"--plot", &settings.plot, "The SVG file to write"}},
                      [&] { fit(settings); });
}
