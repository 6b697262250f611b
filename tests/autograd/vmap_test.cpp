#include <tapegrad/tapegrad.hpp>

#include <set>

#include "tests/support/expect.hpp"

namespace {

using tg::Shape;
using tg::Tensor;

Tensor dot(const Tensor& a, const Tensor& b) { return tg::sum(a * b); }

std::size_t distinct(const Tensor& x) {
  const std::vector<double> values = x.to_vector<double>();
  return std::set(values.begin(), values.end()).size();
}

TEST(Vmap, MapsTheAxesThatItIsGiven) {
  const Tensor x = tg::tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}});
  EXPECT_TRUE(holds(tg::vmap(dot)(x, x), {14, 77}));
  EXPECT_TRUE(holds(tg::vmap(dot, {.in_axes = {-1, std::nullopt}})(x, tg::tensor({1.0, 10.0})), {41, 52, 63}));
  EXPECT_TRUE(matches(tg::vmap(tg::neg, {.out_axis = -1})(x), -tg::swap_axes(x, 0, 1)));
  const auto all_pairs = tg::vmap(tg::vmap(dot, {.in_axes = {std::nullopt, 0}}), {.in_axes = {0, std::nullopt}});
  EXPECT_TRUE(holds(all_pairs(x, x), {14, 32, 32, 77}));
  EXPECT_TRUE(holds(tg::vmap([](const Tensor&) { return tg::tensor(7); })(x), {7, 7}));
  EXPECT_EQ(tg::vmap(tg::grad(dot))(tg::ones({0, 3}), tg::ones({0, 3})).shape(), (Shape{0, 3}));
}

TEST(Vmap, RefusesAxesThatDoNotFit) {
  const Tensor x = tg::ones({2, 3});
  EXPECT_REFUSED(tg::vmap(dot)(x, tg::ones({4, 3})), "4 samples", "2");
  EXPECT_REFUSED(tg::vmap(dot)(x, tg::ones({})), "scalar");
  EXPECT_REFUSED(tg::vmap(dot, {.in_axes = {0}})(x, x), ".in_axes", "2 arguments");
  EXPECT_REFUSED(tg::vmap(dot, {.in_axes = {0, 2}})(x, x), "axis 2");
  EXPECT_REFUSED(tg::vmap(dot, {.in_axes = {std::nullopt, std::nullopt}})(x, x), "no tensor is mapped");
  EXPECT_REFUSED(tg::vmap(dot, {.out_axis = 1})(x, x), "axis 1");
}

TEST(Vmap, RunsEachOpOnce) {
  const Tensor x = tg::ones({50, 3});
  const tg::Profiler profiler;
  static_cast<void>(tg::vmap(dot)(x, x));
  ASSERT_FALSE(profiler.rows().empty());
  for (const tg::ProfileRow& row : profiler.rows()) EXPECT_LE(row.forward.calls, 2) << row.op;
}

TEST(Vmap, GivesEachSampleItsOwnRandomNumbers) {
  const auto noisy = [](const Tensor& x) { return x + tg::randn({2}, tg::float64); };
  EXPECT_EQ(distinct(tg::vmap(noisy)(tg::zeros({5}))), 10U);
  EXPECT_EQ(distinct(tg::vmap(tg::vmap(noisy))(tg::zeros({5, 3}))), 30U);
  EXPECT_EQ(distinct(tg::vmap(tg::checkpoint(noisy))(tg::zeros({5}))), 10U);

  const auto dropped = [](const Tensor& x) { return tg::sum(tg::dropout(x, 0.5)); };
  const auto [sums, masks] = tg::vmap(tg::value_and_grad(dropped))(tg::ones({2, 64}));
  EXPECT_FALSE(matches(tg::select(masks, 0, 0), tg::select(masks, 0, 1)));
  EXPECT_TRUE(matches(tg::sum(masks, 1), sums));
}

TEST(Vmap, RefusesToLetOneSampleBeRead) {
  const Tensor x = tg::ones({2, 3});
  const auto reading = [](const Tensor& t) { return t * tg::sum(t).item<double>(); };
  EXPECT_REFUSED(tg::vmap(reading)(x), "item", "all the samples");
  EXPECT_REFUSED(tg::vmap(tg::grad(reading))(x), "item", "all the samples");
  EXPECT_REFUSED(tg::vmap([](const Tensor& t) { return tg::masked_select(t, t > 0); })(x), "masked_select", "vmap");
  Tensor kept;
  static_cast<void>(tg::vmap([&](const Tensor& t) { return kept = t; })(x));
  EXPECT_REFUSED(kept + 1, "vmap that has ended");
}

TEST(Vmap, PerSampleGradientsAreThoseOfALoop) {
  tg::seed(1);
  tg::nn::Sequential net(tg::nn::Linear(3, 4), tg::nn::LayerNorm(4), tg::nn::Tanh(), tg::nn::Linear(4, 2));
  const auto loss = [&](const tg::StateDict& weights, const Tensor& x, const Tensor& label) {
    return tg::cross_entropy(tg::nn::functional_call(net, weights, tg::unsqueeze(x, 0)), tg::unsqueeze(label, 0));
  };
  const Tensor x = tg::randn({5, 3});
  const Tensor labels = tg::randint(0, 2, {5});
  const tg::StateDict each = tg::vmap(tg::grad(loss), {.in_axes = {std::nullopt, 0, 0}})(net.state_dict(), x, labels);
  for (int i = 0; i < 5; ++i) {
    const tg::Gradients alone = tg::backward(loss({}, tg::select(x, 0, i), tg::select(labels, 0, i)));
    for (const auto& [name, parameter] : net.named_parameters()) {
      EXPECT_TRUE(matches(tg::select(each.at(name), 0, i), alone[parameter], 1e-5)) << name;
    }
  }
}

TEST(Vmap, RunsBatchNormInTrainingOnlyWhereItsBuffersStay) {
  const tg::nn::BatchNorm1d norm(3);
  const Tensor batches = tg::randn({2, 5, 3});
  EXPECT_REFUSED(tg::vmap(norm)(batches), "vmap", "batch norm", "eval()");
  const auto pure = [&](const Tensor& x) { return tg::nn::functional_call(norm, norm.state_dict(), x); };
  EXPECT_TRUE(matches(tg::select(tg::vmap(pure)(batches), 0, 1), pure(tg::select(batches, 0, 1)), 1e-5));
}

TEST(Vmap, TakesRecurrentLayersAsDoTheOtherTransforms) {
  const tg::nn::LSTM lstm(3, 2);
  const tg::nn::GRU gru(3, 2);
  const Tensor sequences = tg::randn({2, 4, 3});
  const Tensor last = tg::select(sequences, 0, 1);
  const auto [output, hidden, cell] = tg::vmap(tg::checkpoint(lstm))(sequences);
  EXPECT_TRUE(matches(tg::select(output, 0, 1), lstm(last).output, 1e-5));
  EXPECT_TRUE(matches(tg::select(hidden, 0, 1), lstm(last).hidden, 1e-5));
  EXPECT_TRUE(matches(tg::select(cell, 0, 1), lstm(last).cell, 1e-5));
  EXPECT_EQ(tg::jacobian(gru)(last).hidden.shape(), (tg::Shape{1, 2, 4, 3}));
  EXPECT_TRUE(tg::gradcheck(lstm, {last}).ok());
  EXPECT_TRUE(tg::gradcheck(gru, {last, tg::randn({1, 2})}).ok());
}

TEST(Vmap, RunsAnEnsembleOfStackedWeights) {
  const tg::nn::Linear layer(2, 1);
  const auto predict = [&](const tg::StateDict& weights) {
    return tg::nn::functional_call(layer, weights, tg::ones({2}));
  };
  const tg::StateDict stacked{{"weight", tg::tensor({{{1.F, 2.F}}, {{3.F, 4.F}}})},
                              {"bias", tg::tensor({{1.F}, {0.F}})}};
  EXPECT_TRUE(holds(tg::vmap(predict)(stacked), {4, 7}));
}

}  // namespace
