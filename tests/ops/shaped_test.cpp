#include <tapegrad/tapegrad.hpp>

#include "tests/support/expect.hpp"

namespace {

using std::same_as;
using tg::dynamic;
using tg::Shaped;

template <class S>
const S& given();

static_assert(sizeof(Shaped<2, 3>) == sizeof(tg::Tensor));

using Eight = Shaped<1, 2, 3, 4, 5, 6, 7, 8>;
static_assert(same_as<tg::Reduced<Shaped<>, 0>, Shaped<>> && same_as<tg::Reduced<Shaped<>, -1>, Shaped<>>);
static_assert(same_as<tg::Reduced<Shaped<5>, -1>, Shaped<>>);
static_assert(same_as<tg::Reduced<Shaped<2, dynamic, 4>, 0>, Shaped<dynamic, 4>>);
static_assert(same_as<tg::Reduced<Eight, -8>, Shaped<2, 3, 4, 5, 6, 7, 8>>);
static_assert(same_as<tg::Reduced<Eight, 7, 0, -4>, Shaped<2, 3, 4, 6, 7>>);
static_assert(tg::Reduce1<Eight, 7> && !tg::Reduce1<Eight, 8> && !tg::Reduce1<Eight, -9>);
static_assert(!tg::Reduce1<Shaped<>, 1> && !tg::Reduce1<tg::Tensor, 0> && tg::Reduce1<const Shaped<2>&, 0>);
static_assert(tg::Broadcast1<Shaped<3>, Shaped<2, 3>, 0> && tg::Broadcast1<Shaped<2>, Shaped<2, 3>, -1>);
static_assert(!tg::Broadcast1<Shaped<3>, Shaped<2, 3>, 1> && !tg::Broadcast1<Shaped<3>, Shaped<2, 3>, 2>);
static_assert(tg::Broadcast1<Shaped<>, Shaped<dynamic>, 0>);

static_assert(std::convertible_to<Shaped<2, 3>, Shaped<dynamic, 3>>);
static_assert(!std::convertible_to<Shaped<dynamic, 3>, Shaped<2, 3>>);
static_assert(std::constructible_from<Shaped<2, 3>, Shaped<dynamic, 3>>);
static_assert(!std::constructible_from<Shaped<2, 3>, Shaped<3, 2>> && !std::convertible_to<tg::Tensor, Shaped<2>>);

template <class A, class B>
using Sum = decltype(given<A>() + given<B>());
template <class A, class B>
using Product = decltype(tg::matmul(given<A>(), given<B>()));
template <template <class, class> class Op, class A, class B>
concept Compiles = requires { typename Op<A, B>; };

static_assert(same_as<Sum<Shaped<2, 1, 3>, Shaped<4, 1>>, Shaped<2, 4, 3>>);
static_assert(
    same_as<Sum<Shaped<dynamic, dynamic, 5, 1>, Shaped<1, 4, dynamic, dynamic>>, Shaped<dynamic, 4, 5, dynamic>>);
static_assert(same_as<Sum<double, Shaped<2>>, Shaped<2>> && !Compiles<Sum, Shaped<2, 3>, Shaped<2>>);
static_assert(same_as<Product<Shaped<5, 1, 2, 3>, Shaped<4, dynamic, 7>>, Shaped<5, 4, 2, 7>>);
static_assert(same_as<Product<Shaped<3>, Shaped<4, 3, 2>>, Shaped<4, 2>>);
static_assert(same_as<Product<Shaped<4, 2, 3>, Shaped<3>>, Shaped<4, 2>>);
static_assert(same_as<Product<Shaped<3>, Shaped<3>>, Shaped<>>);
static_assert(!Compiles<Product, Shaped<>, Shaped<1>> && !Compiles<Product, Shaped<2, 3, 3>, Shaped<4, 3, 3>>);

template <class S, std::int64_t... Sizes>
concept Reshapes = requires { tg::reshape<Sizes...>(given<S>()); };
static_assert(Reshapes<Shaped<2, 3>, 6> && Reshapes<Shaped<2, 3>, dynamic, 2> && Reshapes<Shaped<dynamic, 3>, 12>);
static_assert(!Reshapes<Shaped<2, 3>, dynamic, 4> && !Reshapes<Shaped<dynamic, 3>, 10>);
static_assert(!Reshapes<Shaped<2, 3>, dynamic, dynamic> && Reshapes<Shaped<1>> && Reshapes<Shaped<0, 3>, 5, 0>);

template <class S, int... Axes>
concept Transposes = requires { tg::transpose<Axes...>(given<S>()); };
static_assert(Transposes<Shaped<>> && !Transposes<Shaped<2, 3>, 0> && !Transposes<Shaped<2, 3>, 1, -1>);

template <class S, int I>
concept Broadcasts = requires { tg::broadcast<I, 2>(given<S>()); };
static_assert(Broadcasts<Shaped<3>, -2> && !Broadcasts<Shaped<3>, 2> && !Broadcasts<Eight, 0>);

Shaped<2, 3> matrix() { return Shaped<2, 3>(tg::tensor({{1.0, 2.0, 3.0}, {6.0, 5.0, 4.0}})); }

TEST(Shaped, ChecksATensorWhenItWrapsIt) {
  const tg::Tensor x = tg::zeros({2, 3});
  EXPECT_TRUE((Shaped<dynamic, 3>(x).tensor().shares_storage_with(x)));
  EXPECT_REFUSED((Shaped<dynamic, 4>(x)), "Shaped<dynamic, 4>", "[2, 3]");
  EXPECT_REFUSED(Shaped<dynamic>(x), "[2, 3]");
  EXPECT_REFUSED((Shaped<5, 3>(Shaped<dynamic, 3>(x))), "Shaped<5, 3>", "[2, 3]");
  EXPECT_REFUSED(tg::sum<0>(matrix(), {.keepdims = true}), "Shaped<3>", "[1, 3]");
}

TEST(Shaped, ReducesTheAxesNamed) {
  const Shaped<3> largest = tg::max<0>(matrix());
  const Shaped<2> spread = tg::var<-1>(matrix(), {.correction = 0});
  const Shaped<> total = tg::sum<1, 0>(matrix());
  const Shaped<> middle = tg::mean(matrix());
  const Shaped<2> length = tg::norm<1>(matrix(), {.p = 1});
  const auto [values, indices] = tg::min_with_indices<1>(matrix());
  EXPECT_TRUE(holds(largest, {6, 5, 4}));
  EXPECT_TRUE(holds(spread, {2 / 3., 2 / 3.}));
  EXPECT_TRUE(holds(total, {21}));
  EXPECT_TRUE(holds(middle, {3.5}));
  EXPECT_TRUE(holds(length, {6, 15}));
  EXPECT_TRUE(holds(values, {1, 4}));
  EXPECT_TRUE(holds(indices, {0, 2}));
  EXPECT_TRUE(holds(tg::sum(matrix(), {0}), {7, 7, 7}));
}

TEST(Shaped, RearrangesWithTheTypes) {
  const Shaped<3, 2> turned = tg::transpose<-1, 0>(matrix());
  const Shaped<dynamic> flat = tg::reshape<dynamic>(turned);
  const Shaped<2, 2> twice = tg::broadcast<-1, 2>(tg::sum<1>(matrix()));
  const Shaped<dynamic, 2> thrice = tg::broadcast<0>(tg::sum<1>(matrix()), 3);
  EXPECT_TRUE(holds(flat, {1, 6, 2, 5, 3, 4}));
  EXPECT_TRUE(holds(twice, {6, 6, 15, 15}));
  EXPECT_TRUE(holds(thrice, {6, 15, 6, 15, 6, 15}));
}

TEST(Shaped, ElementwiseOpsKeepTheTypes) {
  Shaped<2, 3> x = tg::where(matrix() > 2, -matrix(), 0.5);
  x += tg::cumsum<0>(tg::sum<0>(matrix()));
  const Shaped<2, 3> same = 7.5 == tg::clamp(x, 2, {});
  EXPECT_TRUE(holds(x, {7.5, 14.5, 18, 1, 9, 17}));
  EXPECT_TRUE(holds(same, {1, 0, 0, 0, 0, 0}));
}

TEST(Shaped, KeepsTheTape) {
  const Shaped<2, 3> x = matrix().trace();
  const Shaped<2, 2> gram = tg::matmul(tg::relu(x), tg::transpose<1, 0>(x));
  EXPECT_TRUE(holds(tg::backward(tg::sum(gram / 2))[x], {7, 7, 7, 7, 7, 7}));
  EXPECT_FALSE(x.detach().tensor().tape().has_value());
}

TEST(Shaped, MeetsPlainTensorsAndParametersAsAPlainTensor) {
  const Shaped<2> typed(tg::tensor({1.0, 2.0}).trace());
  const tg::Parameter bias(tg::tensor({10.0, 20.0}));
  tg::Tensor plain = tg::tensor({3.0, 4.0});
  static_assert(same_as<decltype(typed * plain), tg::Tensor> && same_as<decltype(typed * typed), Shaped<2>>);
  plain += typed;
  EXPECT_TRUE(holds(plain, {4, 6}));
  EXPECT_EQ(typed.shape(), plain.shape());
  EXPECT_EQ(sum(typed).item<double>(), 3);
  EXPECT_TRUE(holds(typed + bias, {11, 22}));
  EXPECT_TRUE(holds(tg::where(plain > typed * 3, typed, 0), {1, 0}));
  EXPECT_TRUE(holds(tg::backward(tg::sum(plain * typed))[typed], {5, 8}));
}

}  // namespace
