// First-order gradients of reductions that take one pass over the input.
#include "ops/src/elementwise/define.hpp"

#ifndef TAPEGRAD_ISA
#include <cfloat>

#include "ops/src/reduce/family.hpp"
#endif

namespace tapegrad {

struct LogSumExpGradientRule {
  static constexpr Traits traits{.name = "logsumexp_gradient", .operands = 3, .nanoseconds = 0.4};
  static auto value(auto grad, auto result, auto x) {
    return grad * exp_of_nonpositive(x - where(result == -__builtin_inf(), 0, result));
  }
};
TAPEGRAD_RULE(LogSumExpGradientRule);

struct ProdGradientRule {
  static constexpr Traits traits{.name = "prod_gradient", .operands = 3, .nanoseconds = 0.2};
  static auto value(auto grad, auto result, auto x) { return grad * (result / x); }
};
TAPEGRAD_RULE(ProdGradientRule);

#ifndef TAPEGRAD_ISA

Tensor detail::logsumexp_backward(const Tensor& grad, const Tensor& result, const Tensor& x) {
  return call<LogSumExpGradientRule>(grad, result, x);
}

/// Dividing a factor out is exact to rounding as long as the product is a normal number.
Tensor detail::prod_backward(const Tensor& grad, const Tensor& result, const Tensor& x) {
  const Tensor is_normal = logical_and(isfinite(result), abs(result) >= (x.dtype() == float32 ? FLT_MIN : DBL_MIN));
  return all(is_normal).item<bool>() ? call<ProdGradientRule>(grad, result, x) : Tensor();
}

#endif

}  // namespace tapegrad
