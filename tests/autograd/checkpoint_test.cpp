#include <tapegrad/tapegrad.hpp>

#include <functional>

#include "tests/support/expect.hpp"

namespace {

namespace nn = tg::nn;
using tg::Tensor;

TEST(Checkpoint, RecomputesWithTheRandomNumbersAndWeightsOfTheFirstPass) {
  nn::Sequential net(nn::Linear(4, 8), nn::BatchNorm1d(8), nn::Dropout(), nn::Tanh(), nn::Linear(8, 1));
  const tg::StateDict start = net.state_dict();
  const Tensor x = tg::randn({6, 4}).trace();
  tg::seed(1);
  const tg::Gradients expected = tg::backward(tg::sum(net(x)));
  const tg::StateDict after_one_pass = net.state_dict();

  tg::optim::SGD sgd(net.parameters(), {.lr = 1});
  const std::vector<std::function<void()>> changes{
      [] {}, [&] { sgd.step(expected); }, [&] { net.load_state_dict({{"4.weight", tg::ones({1, 8})}}, {false}); }};
  for (const auto& change : changes) {
    net.load_state_dict(start);
    tg::seed(1);
    const Tensor loss = tg::sum(tg::checkpoint(net)(x));
    change();
    const std::uint64_t draws = tg::default_generator().draws();
    const tg::Gradients gradients = tg::backward(loss);
    EXPECT_EQ(tg::default_generator().draws(), draws);
    EXPECT_TRUE(matches(gradients[x], expected[x], 1e-5));
    for (const tg::Parameter& weight : net.parameters())
      EXPECT_TRUE(matches(gradients[weight], expected[weight], 1e-5));
    for (const char* name : {"1.running_mean", "1.running_var", "1.num_batches_tracked"}) {
      EXPECT_TRUE(matches(net.state_dict().at(name), after_one_pass.at(name))) << name;
    }
  }
}

TEST(Checkpoint, KeepsTheResultOfACustomOpThatWouldNotRepeatItself) {
  tg::Buffer offset(tg::zeros({}));
  const auto straight_through = [](const Tensor& grad, const Tensor& /*result*/, const Tensor& /*x*/) { return grad; };
  const auto noisy = tg::custom_op("noisy", [](const Tensor& x) { return x + tg::rand_like(x); }, straight_through);
  const auto shifted = tg::custom_op("shifted", [&](const Tensor& x) { return x + offset; }, straight_through);
  const auto f = tg::checkpoint([&](const Tensor& x) { return tg::exp(shifted(noisy(x))); });
  const Tensor x = tg::zeros({3}).trace();
  for (const Tensor& y : {f(x), tg::vmap(f)(x)}) {
    offset.set_value(offset + 1);
    EXPECT_TRUE(matches(tg::backward(tg::sum(y))[x], y));
  }
  const auto [value, tangent] = tg::jvp(f, x, tg::ones({3}));
  EXPECT_TRUE(matches(tangent, value));
}

TEST(Checkpoint, OutlivesAFunctionalCall) {
  const nn::Linear layer(1, 1, {.bias = false});
  const nn::Sequential net(tg::checkpoint([&](const Tensor& x) { return layer(layer(x)); }));
  const nn::Sequential both(layer, net);
  const Tensor weight = tg::full({1, 1}, 2).trace();
  const Tensor y = nn::functional_call(both, {{"0.weight", weight}}, tg::ones({1}));
  const tg::Gradients gradients = tg::backward(y);
  EXPECT_TRUE(holds(gradients[weight], {12}));
  EXPECT_FALSE(gradients.contains(layer.weight));
}

TEST(Checkpoint, CapturedParametersGetGradientsThoughNoArgumentIsTraced) {
  const tg::Parameter weight(tg::tensor(3.0));
  const auto f = tg::checkpoint([&](const Tensor& x) { return x * weight * tg::square(weight); });
  EXPECT_TRUE(holds(tg::backward(f(tg::tensor(2.0)))[weight], {54}));
}

TEST(Checkpoint, TakesAndGivesSeveralTensorsOfAnyDtype) {
  const auto f = [](const Tensor& a, const Tensor& b, const Tensor& index) {
    return std::tuple(tg::take(a * a, 0, index), tg::sum(b * b), tg::argmax(a), a, tg::ones({}));
  };
  const Tensor a = tg::tensor({1.F, 2.F}).trace();
  const Tensor b = tg::tensor({3.0}).trace();
  const auto [picked, total, position, same, constant] = tg::checkpoint(f)(a, b, tg::tensor({1}));
  EXPECT_EQ(picked.dtype(), tg::float32);
  EXPECT_TRUE(holds(position, {1}));
  EXPECT_FALSE(constant.tape());
  const tg::Gradients gradients = tg::backward(picked + total + tg::sum(same));
  EXPECT_TRUE(holds(gradients[a], {1, 5}));
  EXPECT_TRUE(holds(gradients[b], {6}));
}

TEST(Checkpoint, FollowsTheBranchesAndDetachesOfTheFirstPass) {
  int calls = 0;
  const auto f =
      tg::checkpoint([&](const Tensor& x) { return ++calls == 1 && x.item<double>() > 0 ? x * x.detach() : -x; });
  EXPECT_TRUE(holds(tg::grad(f)(tg::tensor(3.0)), {3}));
  EXPECT_EQ(calls, 1);
}

TEST(Checkpoint, AValueThatEscapesDoesNotLoseItsGradientSilently) {
  Tensor kept;
  const auto f = tg::checkpoint([&](const Tensor& x) { return (kept = x * x) * x; });
  const Tensor y = f(tg::tensor(2.0).trace());
  EXPECT_REFUSED(y + kept, "checkpoint", "return it");
}

TEST(Checkpoint, CutsThePeakMemoryToAThird) {
  const auto block = [](Tensor x) {
    for (int i = 0; i < 8; ++i) x = tg::tanh(x * 1.01);
    return x;
  };
  const auto peak_with = [](const auto& each) {
    const Tensor x = tg::ones({10'000}).trace();
    const std::int64_t before = tg::memory_stats().live_bytes;
    tg::reset_peak_memory();
    Tensor y = x;
    for (int i = 0; i < 8; ++i) y = each(y);
    EXPECT_TRUE(tg::backward(tg::sum(y)).contains(x));
    return tg::memory_stats().peak_bytes - before;
  };
  EXPECT_LT(3 * peak_with(tg::checkpoint(block)), peak_with(block));
}

}  // namespace
