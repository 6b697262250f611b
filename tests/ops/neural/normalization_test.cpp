#include <tapegrad/ops/normalization.hpp>

#include "tests/ops/neural/agreement.hpp"

namespace neural {
namespace {

constexpr double eps = 0.01;

Tensor standard(const Tensor& x, const tg::Axes& axes) {
  return (x - mean(x, axes, {.keepdims = true})) / sqrt(var(x, axes, {.keepdims = true, .correction = 0}) + eps);
}

void compare_row_norms(const Shape& shape, const auto& expect) {
  SCOPED_TRACE(testing::Message() << shape);
  const Shape row{shape[shape.size() - 1]};
  expect([](const Tensors& in) { return layer_norm(in[0], in[1], in[2], {eps}); },
         [](const Tensors& in) { return (standard(in[0], -1) * in[1]) + in[2]; }, noises({shape, row, row}));
  expect([](const Tensors& in) { return rms_norm(in[0], in[1], {eps}); },
         [](const Tensors& in) { return in[0] * in[1] / sqrt(mean(square(in[0]), -1, {.keepdims = true}) + eps); },
         noises({shape, row}));
}

/// For [samples, channels, length].
void compare_channel_norms(const Shape& shape, int64_t groups, const auto& expect) {
  SCOPED_TRACE(testing::Message() << shape << " in " << groups);
  const Tensors inputs = noises({shape, {shape[1]}, {shape[1]}});
  const auto affine = [](const Tensor& z, const Tensors& in) {
    return (z * unsqueeze(in[1], 1)) + unsqueeze(in[2], 1);
  };
  expect([&](const Tensors& in) { return group_norm(in[0], groups, in[1], in[2], {eps}); },
         [&](const Tensors& in) {
           return affine(reshape(standard(reshape(in[0], {shape[0], groups, -1}), -1), shape), in);
         },
         inputs);
  expect([](const Tensors& in) { return batch_norm(in[0], in[1], in[2], {.eps = eps}); },
         [&](const Tensors& in) { return affine(standard(in[0], {0, 2}), in); }, inputs);
}

TEST(Normalization, RowNormsAgreeWithTheirFormulas) {
  for (const Shape& shape : {Shape{5}, Shape{3, 1}, Shape{2, 9, 17}, Shape{531, 24}, Shape{3, 1100}, Shape{0, 4}}) {
    compare_row_norms(shape, expect_agreement);
  }
  compare_row_norms({2, 5}, expect_agreement_under_transforms);
}

TEST(Normalization, ChannelNormsAgreeWithTheirFormulas) {
  compare_channel_norms({9, 6, 1}, 2, expect_agreement);
  compare_channel_norms({1, 3, 17}, 3, expect_agreement);
  compare_channel_norms({7, 12, 150}, 4, expect_agreement);
  compare_channel_norms({2, 4, 9}, 2, expect_agreement_under_transforms);
  compare_channel_norms({3, 4, 2}, 2, expect_agreement_under_transforms);
}

TEST(Normalization, BatchNormUsesGivenStatistics) {
  const Tensor result = batch_norm(tg::tensor({{3., 5.}}), tg::tensor({2., 1.}), tg::tensor({0., 1.}),
                                   {.mean = tg::tensor({1., 2.}), .variance = tg::tensor({4., 9.}), .eps = 0});
  EXPECT_TRUE(holds(result, {2, 2}));
}

TEST(Normalization, StaysRightAtALargeMean) {
  const Tensor small = tg::tensor({{{0.f, 1.f, 1.f, 0.f, 3.f, 2.f, 1.f, 0.f, 2.f}}});
  const Tensor wanted = standard(small, -1);
  EXPECT_TRUE(matches(layer_norm(small + 1e7, {}, {}, {eps}), wanted));
  EXPECT_TRUE(matches(group_norm(small + 1e7, 1, {}, {}, {eps}), wanted));
  EXPECT_TRUE(matches(tg::vmap([](const Tensor& x) { return layer_norm(x, {}, {}, {eps}); })(small + 1e7), wanted));
}

TEST(Normalization, HandlesScalarsAndEmptyInput) {
  EXPECT_TRUE(matches(layer_norm(tg::tensor(3.), tg::tensor(2.), tg::tensor(5.)), tg::tensor(5.)));
  EXPECT_EQ(batch_norm(tg::zeros({0, 3, 9})).shape(), (Shape{0, 3, 9}));
  EXPECT_EQ(group_norm(tg::zeros({2, 4, 0}), 2).shape(), (Shape{2, 4, 0}));
  EXPECT_TRUE(holds(
      gradient_of([](const Tensor& weight) { return batch_norm(tg::zeros({0, 2}), weight); }, tg::ones({2})), {0, 0}));
}

TEST(Normalization, RefusesBadInput) {
  const Tensor x = tg::zeros({2, 3});
  EXPECT_REFUSED(layer_norm(x, tg::ones({2})), "layer_norm", "weight", "[3]", "[2]");
  EXPECT_REFUSED(rms_norm(x, {}, {.eps = -1}), "rms_norm", "eps");
  EXPECT_REFUSED(layer_norm(tg::arange(3)), "layer_norm", "int64");
  EXPECT_REFUSED(group_norm(x, 2), "group_norm", "3 channels", "2 groups");
  EXPECT_REFUSED(group_norm(x, 0), "group_norm", "0 groups");
  EXPECT_REFUSED(batch_norm(tg::zeros({3})), "batch_norm", "[3]");
  EXPECT_REFUSED(batch_norm(tg::zeros({1, 3})), "batch_norm", "no variance");
  EXPECT_REFUSED(batch_norm(x, {}, {}, {.mean = tg::zeros({2}), .variance = tg::ones({3})}), "mean", "[3]");
}

}  // namespace
}  // namespace neural
