// Ops on `Shaped` tensors, which keep the types and the tape.
//
// An op that can mismatch has a deleted twin, which the compiler picks if the shapes do not fit. Without it the call
// would fall back on plain tensors; with it the error is a few lines that show the shapes.
#pragma once

#include <tapegrad/ops/activations.hpp>
#include <tapegrad/ops/elementwise.hpp>
#include <tapegrad/ops/layout.hpp>
#include <tapegrad/ops/logic.hpp>
#include <tapegrad/ops/products.hpp>
#include <tapegrad/ops/reductions.hpp>
#include <tapegrad/ops/shaped.hpp>

namespace tapegrad {
namespace detail {

template <class T>
concept ShapedOrNumber = AnyShaped<T> || Number<T>;
template <class A, class B>
concept ShapedOperands = ShapedOrNumber<A> && ShapedOrNumber<B> && (AnyShaped<A> || AnyShaped<B>);

template <ShapedOrNumber T>
decltype(auto) untyped(const T& x) {
  if constexpr (Number<T>) {
    return x;
  } else {
    return x.tensor();
  }
}

template <class S, int I, std::int64_t N>
inline constexpr StaticSizes after_inserting = inserted_sizes(sizes_of<S>, I, N);
template <class S, int... Order>
inline constexpr StaticSizes after_transposing = transposed_sizes(sizes_of<S>, {Order...});
template <class A, class B>
inline constexpr StaticSizes after_multiplying = product_sizes(sizes_of<A>, sizes_of<B>);
template <class A, class B, class C = int>
inline constexpr StaticSizes after_broadcasting =
    broadcast_sizes(broadcast_sizes(sizes_of<A>, sizes_of<B>), sizes_of<C>);

/// `x` repeated `size` times along a new axis.
Tensor repeated_along(const Tensor& x, int axis, std::int64_t size);

}  // namespace detail

/// `x` repeated `N` times along a new axis, which is axis `I` of the result.
template <int I, std::int64_t N, detail::AnyShaped S>
  requires(detail::after_inserting<S, I, N>.valid && N >= 0)
auto broadcast(const S& x) {
  return detail::WithSizes<detail::after_inserting<S, I, N>>(detail::repeated_along(x.tensor(), I, N));
}
/// The same for a `dynamic` size.
template <int I, detail::AnyShaped S>
  requires(detail::after_inserting<S, I, dynamic>.valid)
auto broadcast(const S& x, std::int64_t size) {
  return detail::WithSizes<detail::after_inserting<S, I, dynamic>>(detail::repeated_along(x.tensor(), I, size));
}

/// A view whose axis i is axis `Order[i]` of `x`.
template <int... Order, detail::AnyShaped S>
  requires(detail::after_transposing<S, Order...>.valid)
auto transpose(const S& x) {
  using Result = detail::WithSizes<detail::after_transposing<S, Order...>>;
  return Result(transpose(x.tensor(), Axes(Shape{Order...})));
}
template <int... Order, detail::AnyShaped S>
void transpose(const S& x) = delete;  // the axes are no permutation

/// The same elements under another shape, in which one size may be `dynamic`.
template <std::int64_t... Sizes, detail::AnyShaped S>
  requires(detail::reshaped_sizes(detail::sizes_of<S>, {Sizes...}).valid)
Shaped<Sizes...> reshape(const S& x) {
  return Shaped<Sizes...>(reshape(x.tensor(), Shape{Sizes...}));
}
template <std::int64_t... Sizes, detail::AnyShaped S>
void reshape(const S& x) = delete;  // the element counts differ

/// The matrix product, with the rules of the plain one.
template <detail::AnyShaped A, detail::AnyShaped B>
  requires(detail::after_multiplying<A, B>.valid)
auto matmul(const A& a, const B& b) {
  using Result = detail::WithSizes<detail::after_multiplying<A, B>>;
  return Result(matmul(a.tensor(), b.tensor()));
}
template <detail::AnyShaped A, detail::AnyShaped B>
void matmul(const A& a, const B& b) = delete;  // the inner sizes differ, or the leading axes do not broadcast

/// \name Reductions
/// `sum<0, -1>(x)` reduces the axes named, and `sum(x)` all. The type fixes the shape, so `keepdims` throws.
/// @{
#define TAPEGRAD_REDUCTION(name, Options)                                     \
  template <int I, int... More, detail::AnyShaped S>                          \
    requires(detail::after_reducing<S, I, More...>.valid)                     \
  Reduced<S, I, More...> name(const S& x, const Options& options = {}) {      \
    return Reduced<S, I, More...>(name(x.tensor(), {I, More...}, options));   \
  }                                                                           \
  template <int I, int... More, detail::AnyShaped S>                          \
  void name(const S& x, const Options& options = {}) = delete; /* bad axis */ \
  template <detail::AnyShaped S>                                              \
  Shaped<> name(const S& x) {                                                 \
    return Shaped<>(name(x.tensor()));                                        \
  }
TAPEGRAD_REDUCTION(sum, SumOptions)
TAPEGRAD_REDUCTION(nansum, SumOptions)
TAPEGRAD_REDUCTION(mean, SumOptions)
TAPEGRAD_REDUCTION(prod, SumOptions)
TAPEGRAD_REDUCTION(nanprod, SumOptions)
TAPEGRAD_REDUCTION(max, ReduceOptions)
TAPEGRAD_REDUCTION(min, ReduceOptions)
TAPEGRAD_REDUCTION(median, ReduceOptions)
TAPEGRAD_REDUCTION(logsumexp, ReduceOptions)
TAPEGRAD_REDUCTION(any, ReduceOptions)
TAPEGRAD_REDUCTION(all, ReduceOptions)
TAPEGRAD_REDUCTION(argmax, ReduceOptions)
TAPEGRAD_REDUCTION(argmin, ReduceOptions)
TAPEGRAD_REDUCTION(var, VarOptions)
TAPEGRAD_REDUCTION(stddev, VarOptions)
TAPEGRAD_REDUCTION(norm, NormOptions)
#undef TAPEGRAD_REDUCTION

/// With a reducer of one's own.
template <int I, int... More, detail::AnyShaped S, class R>
Reduced<S, I, More...> reduce(const S& x, const R& reducer) {
  return Reduced<S, I, More...>(reduce(x.tensor(), reducer, Axes{I, More...}));
}
/// @}

/// `ValuesAndIndices` of the `Shaped` type `S`.
template <detail::AnyShaped S>
struct ShapedValuesAndIndices {
  S values;   ///< differentiable
  S indices;  ///< int64
};

/// \name Ops along the axis `I`
/// @{
#define TAPEGRAD_WITH_INDICES(name)                                     \
  template <int I, Reduce1<I> S>                                        \
  ShapedValuesAndIndices<Reduced<S, I>> name(const S& x) {              \
    const ValuesAndIndices found = name(x.tensor(), I);                 \
    return {Reduced<S, I>(found.values), Reduced<S, I>(found.indices)}; \
  }
TAPEGRAD_WITH_INDICES(max_with_indices)
TAPEGRAD_WITH_INDICES(min_with_indices)
TAPEGRAD_WITH_INDICES(median_with_indices)
#undef TAPEGRAD_WITH_INDICES

#define TAPEGRAD_ALONG(name)       \
  template <int I, Reduce1<I> S>   \
  S name(const S& x) {             \
    return S(name(x.tensor(), I)); \
  }
TAPEGRAD_ALONG(softmax)
TAPEGRAD_ALONG(log_softmax)
TAPEGRAD_ALONG(cumsum)
TAPEGRAD_ALONG(cumprod)
#undef TAPEGRAD_ALONG
/// @}

/// \name Elementwise ops
/// Two operands broadcast, and either may be a number.
/// @{
#define TAPEGRAD_BINARY(name)                                                         \
  template <class A, class B>                                                         \
    requires detail::ShapedOperands<A, B> && (detail::after_broadcasting<A, B>.valid) \
  auto name(const A& a, const B& b) {                                                 \
    using Result = detail::WithSizes<detail::after_broadcasting<A, B>>;               \
    return Result(name(Operand(detail::untyped(a)), Operand(detail::untyped(b))));    \
  }                                                                                   \
  template <class A, class B>                                                         \
    requires detail::ShapedOperands<A, B>                                             \
  void name(const A& a, const B& b) = delete; /* the shapes do not broadcast */
TAPEGRAD_BINARY(operator+)
TAPEGRAD_BINARY(operator-)
TAPEGRAD_BINARY(operator*)
TAPEGRAD_BINARY(operator/)
TAPEGRAD_BINARY(operator==)
TAPEGRAD_BINARY(operator!=)
TAPEGRAD_BINARY(operator<)
TAPEGRAD_BINARY(operator<=)
TAPEGRAD_BINARY(operator>)
TAPEGRAD_BINARY(operator>=)
TAPEGRAD_BINARY(add)
TAPEGRAD_BINARY(sub)
TAPEGRAD_BINARY(mul)
TAPEGRAD_BINARY(div)
TAPEGRAD_BINARY(pow)
TAPEGRAD_BINARY(maximum)
TAPEGRAD_BINARY(minimum)
TAPEGRAD_BINARY(atan2)
TAPEGRAD_BINARY(logaddexp)
TAPEGRAD_BINARY(logical_and)
TAPEGRAD_BINARY(logical_or)
TAPEGRAD_BINARY(logical_xor)
#undef TAPEGRAD_BINARY

#define TAPEGRAD_ASSIGNING(name, function)                      \
  template <detail::AnyShaped S, detail::ShapedOrNumber B>      \
  auto name(S& a, const B& b) -> decltype(a = function(a, b)) { \
    return a = function(a, b);                                  \
  }
TAPEGRAD_ASSIGNING(operator+=, add)
TAPEGRAD_ASSIGNING(operator-=, sub)
TAPEGRAD_ASSIGNING(operator*=, mul)
TAPEGRAD_ASSIGNING(operator/=, div)
#undef TAPEGRAD_ASSIGNING

#define TAPEGRAD_UNARY(name)     \
  template <detail::AnyShaped S> \
  S name(const S& x) {           \
    return S(name(x.tensor()));  \
  }
TAPEGRAD_UNARY(operator-)
TAPEGRAD_UNARY(neg)
TAPEGRAD_UNARY(abs)
TAPEGRAD_UNARY(sign)
TAPEGRAD_UNARY(floor)
TAPEGRAD_UNARY(square)
TAPEGRAD_UNARY(reciprocal)
TAPEGRAD_UNARY(sqrt)
TAPEGRAD_UNARY(rsqrt)
TAPEGRAD_UNARY(exp)
TAPEGRAD_UNARY(expm1)
TAPEGRAD_UNARY(log)
TAPEGRAD_UNARY(log1p)
TAPEGRAD_UNARY(sin)
TAPEGRAD_UNARY(cos)
TAPEGRAD_UNARY(tan)
TAPEGRAD_UNARY(asin)
TAPEGRAD_UNARY(acos)
TAPEGRAD_UNARY(atan)
TAPEGRAD_UNARY(sinh)
TAPEGRAD_UNARY(cosh)
TAPEGRAD_UNARY(tanh)
TAPEGRAD_UNARY(erf)
TAPEGRAD_UNARY(erfc)
TAPEGRAD_UNARY(relu)
TAPEGRAD_UNARY(sigmoid)
TAPEGRAD_UNARY(silu)
TAPEGRAD_UNARY(elu)
TAPEGRAD_UNARY(softplus)
TAPEGRAD_UNARY(logical_not)
TAPEGRAD_UNARY(isnan)
TAPEGRAD_UNARY(isinf)
TAPEGRAD_UNARY(isfinite)
TAPEGRAD_UNARY(contiguous)
#undef TAPEGRAD_UNARY

template <detail::AnyShaped S>
S leaky_relu(const S& x, const LeakyReluOptions& options = {}) {
  return S(leaky_relu(x.tensor(), options));
}
template <detail::AnyShaped S>
S gelu(const S& x, const GeluOptions& options = {}) {
  return S(gelu(x.tensor(), options));
}
template <detail::AnyShaped S>
S clamp(const S& x, std::optional<Scalar> low, std::optional<Scalar> high) {
  return S(clamp(x.tensor(), low, high));
}
template <detail::AnyShaped S>
S dropout(const S& x, double probability) {
  return S(dropout(x.tensor(), probability));
}
template <detail::AnyShaped S>
S cast(const S& x, DType dtype) {
  return S(cast(x.tensor(), dtype));
}
template <detail::AnyShaped C, detail::ShapedOrNumber A, detail::ShapedOrNumber B>
  requires(detail::after_broadcasting<C, A, B>.valid)
auto where(const C& condition, const A& a, const B& b) {
  using Result = detail::WithSizes<detail::after_broadcasting<C, A, B>>;
  return Result(where(condition.tensor(), detail::untyped(a), detail::untyped(b)));
}
template <detail::AnyShaped C, detail::ShapedOrNumber A, detail::ShapedOrNumber B>
void where(const C& condition, const A& a, const B& b) = delete;  // the shapes do not broadcast
/// @}

}  // namespace tapegrad
