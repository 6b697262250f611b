#include "tests/ops/neural/agreement.hpp"

namespace neural {
namespace {

void compare(const Shape& shape, int axis, const auto& expect) {
  SCOPED_TRACE(testing::Message() << shape << " along " << axis);
  const Function plain = [&](const Tensors& in) { return exp(in[0]) / sum(exp(in[0]), axis, {.keepdims = true}); };
  expect([&](const Tensors& in) { return softmax(in[0], axis); }, plain, noises({shape}));
  expect([&](const Tensors& in) { return log_softmax(in[0], axis); }, [&](const Tensors& in) { return log(plain(in)); },
         noises({shape}));
}

TEST(Softmax, AgreesWithItsFormula) {
  for (const int64_t length : {1, 3, 8, 17, 65, 1030}) compare({19, length}, 1, expect_agreement);
  compare({5, 9, 4}, 0, expect_agreement);
  compare({5, 9, 4}, -2, expect_agreement);
  compare({}, 0, expect_agreement);
  compare({0, 3}, 1, expect_agreement);
  compare({3, 0}, 1, expect_agreement);
}

TEST(Softmax, AgreesUnderTransforms) { compare({3, 5}, 0, expect_agreement_under_transforms); }

TEST(Softmax, HandlesExtremeLogits) {
  for (const tg::DType dtype : {tg::float32, tg::float64}) {
    const Tensor x =
        cast(tg::tensor({{0., -inf, 0.}, {3e7, 3e7, -3e7}, {-inf, -inf, -inf}, {1., nan, 2.}, {inf, 0., 0.}}), dtype);
    const double half = std::log(0.5);
    EXPECT_TRUE(holds(softmax(x, 1), {0.5, 0, 0.5, 0.5, 0.5, 0, nan, nan, nan, nan, nan, nan, nan, nan, nan}, 0));
    EXPECT_TRUE(holds(log_softmax(slice(x, 0, 0, 2), 1), {half, -inf, half, half, half, -6e7}));
    EXPECT_TRUE(holds(gradient_of([](const Tensor& row) { return select(log_softmax(row, 0), 0, 0); }, select(x, 0, 0)),
                      {0.5, 0, -0.5}));
  }
}

TEST(Softmax, SumsALongRowAccurately) {
  const Tensor x = tg::tile(tg::tensor({0.f, -2.3f}), {500000});
  EXPECT_NEAR(sum(softmax(x, 0)).item<double>(), 1, 2e-6);
}

TEST(Softmax, RefusesBadInput) {
  EXPECT_REFUSED(softmax(tg::zeros({2, 3}), 2), "softmax", "axis 2", "[2, 3]");
  EXPECT_REFUSED(log_softmax(tg::arange(3), 0), "log_softmax", "int64", "cast");
}

}  // namespace
}  // namespace neural
