// The built-in reducers. `sum`, `max` and the rest run these with SIMD kernels; `reduce` takes them as they are,
// and a user's reducer may build on them. Their members are those that `Reducer` describes.
#pragma once

#include <tapegrad/ops/reducer.hpp>

#include <limits>

namespace tapegrad::reducers {

/// The plain sum, which is enough for float32 since it is kept in float64.
struct Sum {
  static constexpr std::string_view name = "sum";
  static constexpr bool is_linear = true;
  using State = double;
  static State init() { return 0; }
  static void reduce(State& state, double x) { state += x; }
  static void merge(State& state, const State& later) { state += later; }
  static double finalize(const State& state) { return state; }
  static Tensor partial_grad(const Tensor& result, const Tensor& x, const Reduction& over);
};

/// A sum that also adds up what each addition rounds away, so that the 1 in `{1, 1e30, -1e30}` survives.
struct CompensatedSum {
  static constexpr std::string_view name = "sum";
  static constexpr bool is_linear = true;
  /// The true sum is `sum + residual`.
  struct State {
    double sum = 0;
    double residual = 0;
  };
  static State init() { return {}; }
  static void reduce(State& state, double x) { merge(state, {x, 0}); }
  static void merge(State& state, const State& later);
  static double finalize(const State& state);
  static Tensor partial_grad(const Tensor& result, const Tensor& x, const Reduction& over);
};

/// The compensated sum over the count.
struct Mean {
  static constexpr std::string_view name = "mean";
  static constexpr bool is_linear = true;
  /// The sum so far, and of how many numbers.
  struct State {
    CompensatedSum::State total;
    double count = 0;
  };
  static State init() { return {}; }
  static void reduce(State& state, double x) { merge(state, {{x, 0}, 1}); }
  static void merge(State& state, const State& later);
  static double finalize(const State& state) { return CompensatedSum::finalize(state.total) / state.count; }
  static Tensor partial_grad(const Tensor& result, const Tensor& x, const Reduction& over);
};

/// The product. Its derivative is the product of the other elements, found without dividing.
struct Prod {
  static constexpr std::string_view name = "prod";
  using State = double;
  static State init() { return 1; }
  static void reduce(State& state, double x) { state *= x; }
  static void merge(State& state, const State& later) { state *= later; }
  static double finalize(const State& state) { return state; }
  static Tensor partial_grad(const Tensor& result, const Tensor& x, const Reduction& over);
};

/// The largest element, or NaN if there is one. Ties share the derivative.
struct Max {
  static constexpr std::string_view name = "max";
  using State = double;
  static State init() { return -std::numeric_limits<double>::infinity(); }
  static void reduce(State& state, double x) { state = x > state || __builtin_isnan(x) != 0 ? x : state; }
  static void merge(State& state, const State& later) { reduce(state, later); }
  static double finalize(const State& state) { return state; }
  static Tensor partial_grad(const Tensor& result, const Tensor& x, const Reduction& over);
};

/// The smallest element, or NaN if there is one. Ties share the derivative.
struct Min {
  static constexpr std::string_view name = "min";
  using State = double;
  static State init() { return std::numeric_limits<double>::infinity(); }
  static void reduce(State& state, double x) { state = x < state || __builtin_isnan(x) != 0 ? x : state; }
  static void merge(State& state, const State& later) { reduce(state, later); }
  static double finalize(const State& state) { return state; }
  static Tensor partial_grad(const Tensor& result, const Tensor& x, const Reduction& over);
};

/// log(sum(exp(x))), without overflow.
struct LogSumExp {
  static constexpr std::string_view name = "logsumexp";
  /// The sum of exp(x - top), where `top` is the largest element.
  struct State {
    double top = Max::init();
    double sum = 0;
  };
  static State init() { return {}; }
  static void reduce(State& state, double x) { merge(state, {x, 1}); }
  static void merge(State& state, const State& later);
  static double finalize(const State& state);
  static Tensor partial_grad(const Tensor& result, const Tensor& x, const Reduction& over);
};

/// The variance, from deviations about the running mean so that a large mean cancels nothing.
struct Var {
  static constexpr std::string_view name = "var";
  double correction = 1;  ///< the divisor is the count less this
  /// `squares` sums the squared deviations from `mean`.
  struct State {
    double count = 0;
    double mean = 0;
    double squares = 0;
  };
  static State init() { return {}; }
  static void reduce(State& state, double x) { merge(state, {1, x, x * 0}); }
  static void merge(State& state, const State& later);
  double finalize(const State& state) const;
  Tensor partial_grad(const Tensor& result, const Tensor& x, const Reduction& over) const;
};

/// The root of `Var`. Where it is 0, so is its derivative.
struct Stddev {
  static constexpr std::string_view name = "stddev";
  double correction = 1;  ///< the divisor is the count less this
  using State = Var::State;
  static State init() { return {}; }
  static void reduce(State& state, double x) { Var::reduce(state, x); }
  static void merge(State& state, const State& later) { Var::merge(state, later); }
  double finalize(const State& state) const;
  Tensor partial_grad(const Tensor& result, const Tensor& x, const Reduction& over) const;
};

/// The p-norm, without overflow or underflow on the way. Where it is 0, so is its derivative.
struct Norm {
  static constexpr std::string_view name = "norm";
  double p = 2;  ///< finite and not 0
  /// The sum of (|x| / scale)^p.
  struct State {
    double scale = 1;
    double sum = 0;
  };
  static State init() { return {}; }
  void reduce(State& state, double x) const;
  void merge(State& state, const State& later) const;
  double finalize(const State& state) const;
  Tensor partial_grad(const Tensor& result, const Tensor& x, const Reduction& over) const;
};

}  // namespace tapegrad::reducers
