#include <tapegrad/gtest.hpp>

#include "tests/support/expect.hpp"

namespace {

using tg::Tensor;

const auto hypotenuse = tg::custom_op(
    "hypotenuse", [](const Tensor& a, const Tensor& b) { return tg::sqrt((a * a) + (b * b)); },
    [](const Tensor& grad, const Tensor& result, const Tensor& a, const Tensor& b) {
      return std::tuple(grad * a / result, grad * b / result);
    });

/// Both of its functions are plain C++ on the elements.
const auto raw_square = tg::custom_op(
    "raw_square",
    [](Tensor x) {
      x.modify<double>([](std::span<double> values) {
        for (double& value : values) value *= value;
      });
      return x;
    },
    [](Tensor grad, const Tensor& /*result*/, const Tensor& x) {
      const std::vector<double> at = x.to_vector<double>();
      std::vector<double> slopes = grad.to_vector<double>();
      for (std::size_t i = 0; i < at.size(); ++i) slopes[i] *= 2 * at[i];
      return tg::tensor(slopes, x.shape());
    });

Tensor identity(const Tensor& x) { return x; }

TEST(CustomOp, WithSeveralInputsWorksInEveryMode) {
  const Tensor a = tg::tensor({3.0, 5.0});
  const Tensor b = tg::tensor({4.0, 12.0});
  EXPECT_GRADIENTS_OK(hypotenuse, a, b, tg::GradCheckOptions{.order = 3});
  EXPECT_TRUE(
      holds(tg::jvp([&](const Tensor& t) { return hypotenuse(a, t); }, b, tg::ones({2})).second, {0.8, 12 / 13.0}));
  EXPECT_TRUE(holds(tg::vmap(tg::grad(hypotenuse))(a, b), {0.6, 5 / 13.0}));
  EXPECT_TRUE(holds(tg::vmap(hypotenuse, {.in_axes = {0, std::nullopt}})(a, tg::tensor(0.0)), {3, 5}));
  EXPECT_EQ(tg::vmap(hypotenuse)(tg::ones({0, 2}), tg::ones({0, 2})).shape(), (tg::Shape{0, 2}));
}

TEST(CustomOp, ABackwardInPlainCppServesForFirstDerivativesAndRefusesTheRest) {
  const Tensor x = tg::tensor({1.0, 2.0});
  const auto f = [](const Tensor& t) { return tg::sum(raw_square(t)); };
  const Tensor leaf = x.trace();
  EXPECT_TRUE(holds(tg::backward(f(leaf))[leaf], {2, 4}));
  EXPECT_TRUE(holds(tg::grad(f)(x), {2, 4}));
  EXPECT_TRUE(holds(tg::vmap(tg::grad(f))(x), {2, 4}));
  EXPECT_TRUE(holds(tg::jacobian(raw_square)(x), {2, 0, 0, 4}));
  EXPECT_TRUE(holds(tg::backward(tg::checkpoint(f)(leaf))[leaf], {2, 4}));
  const auto wide = [](const Tensor& t) { return tg::concat({raw_square(t), t}); };  // forward mode would suit it
  EXPECT_TRUE(holds(tg::jacobian(wide)(x), {2, 0, 0, 4, 1, 0, 0, 1}));

  EXPECT_REFUSED(tg::jacobian(wide, {.forward_mode = true})(x), "raw_square", "tensor ops");
  EXPECT_REFUSED(tg::backward(f(leaf), {.differentiable = true}), "raw_square", "tensor ops");
  EXPECT_REFUSED(tg::hessian(f)(x), "raw_square", "tensor ops");
  EXPECT_REFUSED(tg::jvp(f, x, x), "raw_square", "tensor ops");

  const tg::GradCheckReport report = tg::gradcheck(f, {x});
  EXPECT_TRUE(report.ok() && !report.checked_forward_mode()) << report;
  EXPECT_EQ(tg::gradcheck(f, {x}, {.order = 2}).culprit(), "raw_square");
}

TEST(CustomOp, ABackwardThatDoesNotFitIsNamed) {
  const Tensor x = tg::ones({2}).trace();
  const auto with = [&](auto backward) {
    return tg::backward(tg::sum(tg::custom_op("mine", identity, backward)(x)))[x];
  };
  EXPECT_REFUSED(with([](const auto&...) { return tg::ones({3}); }), "mine", "[3]", "[2]");
  EXPECT_REFUSED(with([](const Tensor& grad, const auto&...) { return std::pair(grad, grad); }), "mine", "2 gradients");
  EXPECT_TRUE(holds(with([](const auto&...) { return Tensor(); }), {0, 0}));
  EXPECT_EQ(with([](const auto&...) { return tg::ones({2}, tg::float64); }).dtype(), tg::float32);
  const auto nothing = [](const auto&...) { return Tensor(); };
  EXPECT_REFUSED(tg::custom_op("mine", nothing, nothing)(x), "mine", "undefined");
}

TEST(CustomOp, TakesIntegerInputs) {
  const auto times = [](const Tensor& x, const Tensor& n) { return x * n; };
  const auto scale = tg::custom_op(
      "scale", times,
      [](const Tensor& grad, const Tensor&, const Tensor&, const Tensor& n) { return std::pair(grad * n, Tensor()); });
  EXPECT_GRADIENTS_OK(scale, tg::tensor({1.0, 2.0}), tg::tensor({3, 4}), tg::GradCheckOptions{.order = 2});
}

TEST(OnGradient, SeesOrReplacesTheGradient) {
  const Tensor x = tg::tensor({1.0, 5.0}).trace();
  Tensor seen;
  const Tensor watched = tg::on_gradient(x, [&](const Tensor& gradient) { seen = gradient; });
  const Tensor clipped = tg::on_gradient(watched, [](const Tensor& gradient) { return tg::clamp(gradient, {}, 4); });
  EXPECT_TRUE(holds(tg::backward(tg::sum((clipped * clipped) + x))[x], {3, 5}));
  EXPECT_TRUE(holds(seen, {2, 4}));
  const auto widen = [](const Tensor&) { return tg::ones({3}); };
  EXPECT_REFUSED(tg::backward(tg::sum(tg::on_gradient(x, widen))), "on_gradient", "[3]");
}

TEST(OnGradient, IsCalledForEachSampleOfAVmap) {
  std::vector<double> seen;
  const auto f = [&](const Tensor& x) {
    return tg::square(tg::on_gradient(x, [&](const Tensor& gradient) { seen.push_back(gradient.item<double>()); }));
  };
  EXPECT_TRUE(holds(tg::vmap(tg::grad(f))(tg::tensor({1.0, 2.0})), {2, 4}));
  EXPECT_EQ(seen, (std::vector{2.0, 4.0}));
}

}  // namespace
