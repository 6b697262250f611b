#include <tapegrad/ops/attention.hpp>

#include "tests/ops/neural/agreement.hpp"

namespace neural {
namespace {

/// A fourth shape is that of a float mask.
void compare(const std::vector<Shape>& shapes, decltype(expect_agreement) expect = expect_agreement) {
  for (const bool causal : {false, true}) {
    SCOPED_TRACE(testing::Message() << shapes[0] << " on " << shapes[1] << (causal ? ", causal" : ""));
    const Function fused = [&](const Tensors& in) {
      return attention(in[0], in[1], in[2], {in.size() == 4 ? std::optional(in[3]) : std::nullopt, causal});
    };
    const Function plain = [&](const Tensors& in) {
      const Tensor scores = matmul(in[0], swap_axes(in[1], -1, -2)) / std::sqrt(in[0].size(-1));
      const Tensor all = exp(in.size() == 4 ? scores + in[3] : scores);
      const Tensor weights = causal ? tril(all) : all;
      return matmul(weights / sum(weights, -1, {.keepdims = true}), in[2]);
    };
    expect(fused, plain, noises(shapes));
  }
}

TEST(Attention, AgreesWithItsFormula) {
  compare({{2, 3, 37, 9}, {2, 3, 37, 9}, {2, 3, 37, 17}});
  compare({{1, 5}, {70, 5}, {70, 1}});
  compare({{70, 3}, {5, 3}, {5, 4}, {70, 5}});
  compare({{85, 4}, {260, 4}, {260, 3}, {260}});
  compare({{2, 1, 5, 4}, {3, 6, 4}, {6, 2}, {2, 1, 5, 1}});
  compare({{0, 2, 3}, {0, 4, 3}, {0, 4, 5}});
  compare({{2, 3}, {0, 3}, {0, 5}});
}

TEST(Attention, AgreesUnderTransforms) {
  compare({{2, 3, 2}, {2, 4, 2}, {2, 4, 3}, {3, 4}}, expect_agreement_under_transforms);
}

TEST(Attention, AQueryThatSeesNothingGivesZeros) {
  const Tensor mask = tg::tensor({{false, true}, {false, false}});
  const Function attend = [&](const Tensors& in) { return attention(in[0], in[1], in[2], {.mask = mask}); };
  const Function plain = [](const Tensors& in) {
    return matmul(tg::tensor({{0., 1.}, {0., 0.}}), in[2]) + (0 * sum(in[0] * in[1]));
  };
  const Tensors inputs = noises({{2, 3}, {2, 3}, {2, 4}});
  expect_agreement(attend, plain, inputs);
  expect_agreement_under_transforms(attend, plain, inputs);
}

TEST(Attention, PassesNaNOn) {
  const Tensor result = attention(tg::tensor({{nan}, {0.}}), tg::ones({2, 1}), tg::tensor({{1.}, {3.}}));
  EXPECT_TRUE(holds(result, {nan, 2}));
}

TEST(Attention, HeadsThatWereSplitByAViewJoinByOne) {
  const Tensor heads = swap_axes(noise({2, 5, 3, 4}), 1, 2);
  const Tensor result = attention(heads, heads, heads);
  EXPECT_TRUE(swap_axes(result, 1, 2).is_contiguous());
  const Tensor dense = contiguous(heads);
  EXPECT_TRUE(attention(dense, dense, dense).is_contiguous());
  expect_all_match(
      gradients_and_value([](const Tensors& in) { return attention(in[0], in[1], in[2]); }, {dense, dense, dense},
                          {"split", [](const Tensor& x) { return swap_axes(contiguous(swap_axes(x, 1, 2)), 1, 2); }}),
      gradients_and_value([](const Tensors& in) { return attention(in[0], in[1], in[2]); }, {dense, dense, dense}), 0);
}

TEST(Attention, DropsWeights) {
  tg::seed(1);
  const Tensor weights = attention(tg::zeros({500, 1}), tg::zeros({4, 1}), tg::eye(4), {.dropout = 0.5});
  EXPECT_TRUE(all(logical_or(weights == 0, weights == 0.5)).item<bool>());
  EXPECT_NEAR(mean(weights).item<double>(), 0.25, 0.03);
}

TEST(Attention, RefusesBadInput) {
  const Tensor x = tg::zeros({2, 3});
  EXPECT_REFUSED(attention(tg::zeros({3}), x, x), "attention", "two axes");
  EXPECT_REFUSED(attention(x, tg::zeros({2, 4}), x), "depth", "[2, 4]");
  EXPECT_REFUSED(attention(x, x, tg::zeros({3, 3})), "one value");
  EXPECT_REFUSED(attention(tg::zeros({2, 2, 3}), tg::zeros({3, 2, 3}), x), "attention", "broadcast");
  EXPECT_REFUSED(attention(x, x, x, {.mask = x}), "mask [2, 3]", "[2, 2]");
  EXPECT_REFUSED(attention(x, x, x, {.mask = tg::arange(2)}), "bool or float");
  EXPECT_REFUSED(attention(x, x, x, {.dropout = -0.5}), "dropout");
}

}  // namespace
}  // namespace neural
