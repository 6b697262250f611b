// The reductions that fold their elements into a total.
#include <tapegrad/ops/reducers.hpp>

#include <cmath>

#include "ops/src/families.hpp"
#include "ops/src/reduce/accelerated.hpp"
#include "ops/src/reduce/family.hpp"

namespace tapegrad {

using namespace detail;
using namespace reducers;

namespace {

template <class R>
constexpr auto both_totals =
    [](double first, double second, double /*length*/) { return typename R::State{first, second}; };

template <bool has_residual>
constexpr auto counted_sum =
    [](double first, double second, double length) { return Mean::State{{first, has_residual ? second : 0}, length}; };

constexpr auto moments = [](double first, double second, double length) { return Var::State{length, first, second}; };

/// Exact, and wrapping on overflow as int64 tensors do everywhere.
template <bool is_product>
struct IntegerTotal {
  static constexpr std::string_view name = is_product ? "prod" : "sum";
  using State = std::uint64_t;
  static State init() { return is_product ? 1 : 0; }
  static void reduce(State& state, int64_t x) { merge(state, static_cast<State>(x)); }
  static void merge(State& state, State later) { state = is_product ? state * later : state + later; }
  static int64_t finalize(State state) { return static_cast<int64_t>(state); }
};

std::shared_ptr<const AnyReducer> float_total(DType dtype) {
  if (dtype == float32) return shared_reducer<Accelerated<Sum, Fold::sum, first_total>>();
  return shared_reducer<Accelerated<CompensatedSum, Fold::sum, both_totals<CompensatedSum>>>();
}

/// As in PyTorch, `.dtype` converts the input; float32 needs no copy for that, since it is widened as it is read.
template <bool is_product>
Tensor total(const Tensor& x, const Axes& axes, const SumOptions& options) {
  const DType dtype = options.dtype.value_or(promote(x.dtype(), int64));
  const bool reads_as_is = dtype >= int64 && dtype >= x.dtype() && is_floating(dtype) == is_floating(x.dtype());
  const Converted input(x, reads_as_is ? x.dtype() : dtype);
  ReduceRule rule;
  if (!is_floating(dtype)) {
    rule.reducer = shared_reducer<ReducerOf<IntegerTotal<is_product>, int64_t>>();
    return cast(apply_reduction(std::move(rule), *input, axes, options.keepdims, int64), dtype);
  }
  if (is_product) {
    rule = {.reducer = shared_reducer<Accelerated<Prod, Fold::prod, first_total>>(), .fused_backward = prod_backward};
  } else {
    rule.reducer = float_total((*input).dtype());
  }
  return apply_reduction(std::move(rule), *input, axes, options.keepdims, dtype);
}

Tensor without_nan(const Tensor& x, double filler) { return is_floating(x.dtype()) ? where(isnan(x), filler, x) : x; }

template <class R>
Tensor spread(const Tensor& x, const Axes& axes, const VarOptions& options) {
  if (!std::isfinite(options.correction)) fail(R::name, "the correction ", options.correction, " is not finite");
  return reduce_with(x, std::make_shared<Accelerated<R, Fold::moments, moments>>(R{options.correction}), axes,
                     {.keepdims = options.keepdims});
}

/// Counts the elements that are true, under the name of the op that asked.
Tensor count_true(std::string_view op, const Tensor& truth, const Axes& axes, const ReduceOptions& options) {
  return sum(truth, resolve_axes(op, axes, truth.shape()).list(), {.keepdims = options.keepdims});
}

}  // namespace

const AnyReducer& detail::sum_reducer(DType dtype) { return *float_total(dtype); }

Tensor sum(const Tensor& x, const Axes& axes, const SumOptions& options) { return total<false>(x, axes, options); }

Tensor prod(const Tensor& x, const Axes& axes, const SumOptions& options) { return total<true>(x, axes, options); }

Tensor nansum(const Tensor& x, const Axes& axes, const SumOptions& options) {
  return sum(without_nan(x, 0), resolve_axes("nansum", axes, x.shape()).list(), options);
}

Tensor nanprod(const Tensor& x, const Axes& axes, const SumOptions& options) {
  return prod(without_nan(x, 1), resolve_axes("nanprod", axes, x.shape()).list(), options);
}

Tensor mean(const Tensor& x, const Axes& axes, const SumOptions& options) {
  const DType dtype = options.dtype.value_or(floating_for(x.dtype()));
  if (!is_floating(dtype)) fail("mean", "the result must be float32 or float64, not ", dtype);
  const Converted input(x, x.dtype() == float32 ? float32 : float64);
  auto reducer = x.dtype() == float32 ? shared_reducer<Accelerated<Mean, Fold::sum, counted_sum<false>>>()
                                      : shared_reducer<Accelerated<Mean, Fold::sum, counted_sum<true>>>();
  return apply_reduction({.reducer = std::move(reducer)}, *input, axes, options.keepdims, dtype);
}

Tensor logsumexp(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const DType dtype = floating_for(x.dtype());
  return apply_reduction({.reducer = shared_reducer<Accelerated<LogSumExp, Fold::logsumexp, both_totals<LogSumExp>>>(),
                          .fused_backward = logsumexp_backward},
                         *Converted(x, dtype), axes, options.keepdims, dtype);
}

Tensor var(const Tensor& x, const Axes& axes, const VarOptions& options) { return spread<Var>(x, axes, options); }

Tensor stddev(const Tensor& x, const Axes& axes, const VarOptions& options) { return spread<Stddev>(x, axes, options); }

Tensor norm(const Tensor& x) { return norm(x, all_axes, {}); }

Tensor norm(const Tensor& x, const Axes& given_axes, const NormOptions& options) {
  const double p = options.p;
  if (std::isnan(p)) fail("norm", "the order p is NaN");
  const Axes axes = resolve_axes("norm", given_axes, x.shape()).list();
  const ReduceOptions kept{.keepdims = options.keepdims};
  if (p == 2) return reduce_with(x, shared_reducer<Accelerated<Norm, Fold::squares, both_totals<Norm>>>(), axes, kept);
  if (p != 0 && p != 1 && std::isfinite(p)) return reduce(x, Norm{p}, axes, kept);
  const Tensor size = abs(cast(x, floating_for(x.dtype())));
  if (std::isinf(p)) return p > 0 ? max(size, axes, kept) : min(size, axes, kept);
  return sum(p == 1 ? size : where(isnan(size), 1, sign(size)), axes, {.keepdims = options.keepdims});
}

Tensor any(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return count_true("any", cast(x, boolean), axes, options) != 0;
}

Tensor all(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return count_true("all", logical_not(x), axes, options) == 0;
}

}  // namespace tapegrad
