// Comparisons and the other functions that give bool.
#include "ops/src/elementwise/define.hpp"

#ifndef TAPEGRAD_ISA
#include <tapegrad/ops/reductions.hpp>
#endif

namespace tapegrad {

struct EqualRule {
  static constexpr Traits traits{.name = "equal", .operands = 2, .domain = Domain::test};
  static auto value(auto a, auto b) { return a == b; }
};
TAPEGRAD_BINARY(operator==, EqualRule);

struct NotEqualRule {
  static constexpr Traits traits{.name = "not_equal", .operands = 2, .domain = Domain::test};
  static auto value(auto a, auto b) { return a != b; }
};
TAPEGRAD_BINARY(operator!=, NotEqualRule);

struct LessRule {
  static constexpr Traits traits{.name = "less", .operands = 2, .domain = Domain::test};
  static auto value(auto a, auto b) { return a < b; }
};
TAPEGRAD_BINARY(operator<, LessRule);

struct LessEqualRule {
  static constexpr Traits traits{.name = "less_equal", .operands = 2, .domain = Domain::test};
  static auto value(auto a, auto b) { return a <= b; }
};
TAPEGRAD_BINARY(operator<=, LessEqualRule);

struct GreaterRule {
  static constexpr Traits traits{.name = "greater", .operands = 2, .domain = Domain::test};
  static auto value(auto a, auto b) { return a > b; }
};
TAPEGRAD_BINARY(operator>, GreaterRule);

struct GreaterEqualRule {
  static constexpr Traits traits{.name = "greater_equal", .operands = 2, .domain = Domain::test};
  static auto value(auto a, auto b) { return a >= b; }
};
TAPEGRAD_BINARY(operator>=, GreaterEqualRule);

struct AndRule {
  static constexpr Traits traits{.name = "logical_and", .operands = 2, .domain = Domain::test};
  static auto value(auto a, auto b) { return logical_and(a != 0, b != 0); }
};
TAPEGRAD_BINARY(logical_and, AndRule);

struct OrRule {
  static constexpr Traits traits{.name = "logical_or", .operands = 2, .domain = Domain::test};
  static auto value(auto a, auto b) { return logical_or(a != 0, b != 0); }
};
TAPEGRAD_BINARY(logical_or, OrRule);

struct XorRule {
  static constexpr Traits traits{.name = "logical_xor", .operands = 2, .domain = Domain::test};
  static auto value(auto a, auto b) { return logical_xor(a != 0, b != 0); }
};
TAPEGRAD_BINARY(logical_xor, XorRule);

struct IsNanRule {
  static constexpr Traits traits{.name = "isnan", .domain = Domain::test};
  static auto value(auto x) { return isnan(x); }
};
TAPEGRAD_UNARY(isnan, IsNanRule);

struct IsFiniteRule {
  static constexpr Traits traits{.name = "isfinite", .domain = Domain::test};
  static auto value(auto x) { return x * 0 == 0; }
};
TAPEGRAD_UNARY(isfinite, IsFiniteRule);

struct IsInfRule {
  static constexpr Traits traits{.name = "isinf", .domain = Domain::test};
  static auto value(auto x) { return logical_not(logical_or(IsFiniteRule::value(x), isnan(x))); }
};
TAPEGRAD_UNARY(isinf, IsInfRule);

#ifndef TAPEGRAD_ISA

Tensor logical_not(const Tensor& x) { return x == 0; }

bool allclose(const Operand& a, const Operand& b, const AllCloseOptions& options) {
  const auto wide = [](const Operand& operand) {
    return operand.tensor() != nullptr ? cast(operand.tensor()->detach(), float64)
                                       : full({}, operand.number(), float64);
  };
  const Tensor x = wide(a);
  const Tensor y = wide(b);
  Tensor close = logical_or(a == b, logical_and(isfinite(y), abs(x - y) <= options.atol + options.rtol * abs(y)));
  if (options.equal_nan) close = logical_or(close, logical_and(isnan(x), isnan(y)));
  return all(close).item<bool>();
}

#endif

}  // namespace tapegrad
