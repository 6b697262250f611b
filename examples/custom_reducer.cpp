// A reduction of your own takes five small functions. Axes, threads, gradients of every order, forward mode and vmap
// follow from them.
#include <tapegrad/tapegrad.hpp>

#include <cmath>
#include <iostream>
#include <stdexcept>

#include "examples/support/program.hpp"

namespace tg = tapegrad;
using tg::Tensor;

namespace {

/// (sum of x^p)^(1/p) for positive x: a maximum with rounded corners, which get sharper as p grows.
struct SoftPeak {
  double p;

  using State = double;
  static State init() { return 0; }
  void reduce(State& state, double x) const { state += std::pow(x, p); }
  /// Joins the states of two blocks, which may have run on different threads.
  static void merge(State& state, const State& other) { state += other; }
  double finalize(const State& state) const { return std::pow(state, 1 / p); }

  /// d(result)/dx. V is a number for first derivatives, and a Tensor for all else.
  template <class V>
  V partial_grad(const V& result, const V& x) const {
    using std::pow;
    return pow(x / result, p - 1);
  }
};

/// The geometric mean. Its derivative needs the count, so it takes the second form of `partial_grad`.
struct GeometricMean {
  struct State {
    double logs = 0;
    double count = 0;
  };
  static State init() { return {}; }
  static void reduce(State& state, double x) { merge(state, {.logs = std::log(x), .count = 1}); }
  static void merge(State& state, const State& other) {
    state.logs += other.logs;
    state.count += other.count;
  }
  static double finalize(const State& state) { return std::exp(state.logs / state.count); }
  static Tensor partial_grad(const Tensor& result, const Tensor& x, const tg::Reduction& over) {
    return result / (x * over.count);
  }
};

void show(const char* title, const tg::Reducer auto& reducer) {
  const Tensor x = tg::tensor({{1.0, 2.0, 4.0}, {3.0, 3.0, 3.0}});
  const auto of_all = [&](const Tensor& t) { return tg::reduce(t, reducer); };
  const tg::GradCheckReport report = tg::gradcheck(of_all, {x}, {.order = 2});
  std::cout << title << " of each row of\n"
            << x << "\nis " << tg::reduce(x, reducer, 1) << ", with the gradients\n"
            << tg::vmap(tg::grad(of_all))(x) << '\n'
            << report << "\n\n";
  if (!report.ok()) throw std::runtime_error("the gradient check failed");
}

}  // namespace

int main(int argc, char** argv) {
  double power = 4;
  return example::run(argc, argv, "Defines two reductions, differentiates them and checks their gradients.",
                      {{"--power", &power, "The sharpness of the soft peak"}}, [&] {
                        show("The soft peak", SoftPeak{power});
                        show("The geometric mean", GeometricMean{});
                      });
}
