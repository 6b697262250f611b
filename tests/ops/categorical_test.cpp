#include <tapegrad/tapegrad.hpp>

#include <cmath>
#include <limits>

#include "tests/support/expect.hpp"

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::int64_t draws = 20'000;  // a share's standard deviation is under 0.004

tg::Tensor shares(const tg::Tensor& classes, std::int64_t count) {
  return tg::mean(tg::one_hot(classes, count, tg::float64), 0);
}

TEST(Categorical, DrawsEachRowFromItsSoftmax) {
  tg::Generator generator(1);
  const tg::Tensor chances = tg::tensor({{0.f, 0.2f, 0.8f, 0.f}, {0.5f, 0.f, 0.1f, 0.4f}});
  const tg::Tensor classes = categorical(generator, broadcast_to(log(chances) + 1000, {draws, 2, 4}).trace());
  EXPECT_EQ(classes.dtype(), tg::int64);
  EXPECT_TRUE(matches(shares(classes, 4), chances, 0.012));
  EXPECT_TRUE(matches(shares(classes, 4) == 0, chances == 0, 0));
}

TEST(Categorical, FollowsItsGenerator) {
  tg::Generator generator(5);
  tg::seed(5);
  const tg::Tensor first = categorical(tg::zeros({50, 9}));
  EXPECT_TRUE(matches(categorical(generator, tg::zeros({50, 9})), first, 0));
  EXPECT_FALSE(matches(categorical(generator, tg::zeros({50, 9})), first, 0));
}

TEST(Categorical, RunsInsideTransforms) {
  tg::seed(1);
  const tg::Tensor logits = log(tg::tensor({0.25, 0.75}));
  const auto of_own = tg::vmap([](const tg::Tensor& own) { return categorical(own); });
  const auto of_shared = tg::vmap([&](const tg::Tensor&) { return categorical(logits); });
  EXPECT_TRUE(holds(shares(of_own(broadcast_to(logits, {draws, 2})), 2), {0.25, 0.75}, 0.012));
  EXPECT_TRUE(holds(shares(of_shared(tg::zeros({draws})), 2), {0.25, 0.75}, 0.012));

  const auto drawn = [](const tg::Tensor& x) { return sum(take(x, 0, categorical(x))); };
  EXPECT_TRUE(holds(tg::grad(tg::checkpoint(drawn))(tg::tensor({-1e3, 2.0})), {0, 1}, 0));
}

TEST(Categorical, RefusesLogitsWithoutADistribution) {
  EXPECT_EQ(categorical(tg::zeros({0, 3})).shape(), tg::Shape{0});
  EXPECT_REFUSED(categorical(tg::zeros({})), "categorical", "classes");
  EXPECT_REFUSED(categorical(tg::zeros({3, 0})), "[3, 0]");
  EXPECT_REFUSED(categorical(tg::tensor({{0.0, 0.0}, {-infinity, -infinity}})), "all the logits", "-inf");
  EXPECT_REFUSED(categorical(tg::tensor({0.0, infinity})), "+inf");
  EXPECT_REFUSED(categorical(tg::tensor({0.f, NAN})), "NaN");
  EXPECT_REFUSED(categorical(tg::tensor({NAN, 0.f})), "NaN");
}

}  // namespace
