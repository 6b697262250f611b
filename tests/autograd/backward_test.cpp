#include <tapegrad/tapegrad.hpp>

#include "tests/support/expect.hpp"

namespace {

using tg::Tensor;

/// Passes its input on, and counts the runs of its backward.
Tensor counted(const Tensor& x, int& runs) {
  return tg::on_gradient(x, [&runs](const Tensor& /*gradient*/) { ++runs; });
}

TEST(Backward, VisitsASharedRecordOnce) {
  int runs = 0;
  const Tensor x = tg::tensor(3.0).trace();
  const Tensor shared = counted(x, runs);
  EXPECT_TRUE(holds(tg::backward((shared * shared) + tg::exp(shared * 0) + shared)[x], {7}));
  EXPECT_EQ(runs, 1);
}

TEST(Backward, OfALeafIsOne) {
  const Tensor x = tg::tensor({3.F}).trace();
  EXPECT_TRUE(holds(tg::backward(x)[x], {1}));
  EXPECT_TRUE(holds(tg::backward(x, {.wrt = {x}})[x], {1}));
}

TEST(Backward, TraceStartsAFreshTape) {
  const Tensor x = tg::tensor(3.0).trace();
  const Tensor y = (x * 2).trace();
  const tg::Gradients gradients = tg::backward(y * y * x.detach());
  EXPECT_TRUE(holds(gradients[y], {36}));
  EXPECT_FALSE(gradients.contains(x));
  EXPECT_TRUE(holds(gradients[x], {0}));
  EXPECT_REFUSED(tg::arange(2).trace(), "int64");
}

TEST(Backward, WrtRunsOnlyWhatLeadsToIt) {
  int before = 0;
  int aside = 0;
  const Tensor x = tg::tensor(2.0).trace();
  const Tensor other = tg::tensor(5.0).trace();
  const Tensor middle = counted(x, before) * 3;
  const tg::Gradients gradients = tg::backward(middle * middle * counted(other, aside), {.wrt = {middle}});
  EXPECT_TRUE(holds(gradients[middle], {60}));
  EXPECT_EQ(before + aside, 0);
  EXPECT_REFUSED(gradients[x], ".wrt");
}

TEST(Backward, WrtTakesTensorsBehindEachOtherTwiceOrUnreached) {
  const Tensor x = tg::tensor(2.0).trace();
  const Tensor square = x * x;
  const Tensor unused = x + 1;
  const Tensor y = square * x;
  const tg::Gradients gradients = tg::backward(y, {.wrt = {square, x, x, unused, y}});
  EXPECT_TRUE(holds(gradients[square], {2}));
  EXPECT_TRUE(holds(gradients[x], {12}));
  EXPECT_TRUE(holds(gradients[y], {1}));
  EXPECT_TRUE(holds(gradients[unused], {0}));
  EXPECT_FALSE(gradients.contains(unused));
  EXPECT_REFUSED(tg::backward(x * 2, {.wrt = {x.detach()}}), ".wrt", "trace");
}

TEST(Backward, ACotangentMustFit) {
  const Tensor x = tg::tensor({1.F, 2.F}).trace();
  const Tensor cotangent = tg::tensor({1.0, -1.0});
  const Tensor gradient = tg::backward(x * x, {.cotangent = cotangent})[x];
  EXPECT_TRUE(holds(gradient, {2, -4}));
  EXPECT_EQ(gradient.dtype(), tg::float32);
  EXPECT_TRUE(holds(tg::backward(x + x, {.cotangent = cotangent})[x], {2, -2}));
  EXPECT_TRUE(holds(cotangent, {1, -1}));
  EXPECT_REFUSED(tg::backward(x * x), ".cotangent");
  EXPECT_REFUSED(tg::backward(x * x, {.cotangent = tg::ones({1})}), "[1]", "[2]");
}

TEST(Backward, RetainAllowsASecondPass) {
  const Tensor x = tg::tensor(3.0).trace();
  const Tensor y = x * x;
  EXPECT_TRUE(holds(tg::backward(y, {.retain = true})[x], {6}));
  const Tensor last = tg::backward(y)[x];
  EXPECT_TRUE(holds(last, {6}));
  EXPECT_FALSE(last.tape());
  EXPECT_REFUSED(tg::backward(y), "mul", ".retain");
}

TEST(Backward, DifferentiableGoesToAnyOrderAndThroughTheCotangent) {
  const Tensor x = tg::tensor(0.5).trace();
  Tensor derivative = tg::exp(2 * x);
  for (const double factor : {2, 4, 8, 16}) {
    derivative = tg::backward(derivative, {.differentiable = true})[x];
    EXPECT_TRUE(holds(derivative, {factor * std::exp(1.0)}, 1e-13));
  }
  const Tensor cotangent = tg::tensor(7.0).trace();
  const Tensor pulled = tg::backward(x * x * x, {.cotangent = cotangent, .differentiable = true})[x];
  EXPECT_TRUE(holds(tg::backward(pulled)[cotangent], {0.75}));
}

TEST(Backward, WorksInsideNoGrad) {
  const Tensor x = tg::tensor(3.0).trace();
  const Tensor y = x * x;
  const tg::NoGrad paused;
  EXPECT_TRUE(holds(tg::backward(y)[x], {6}));
  EXPECT_REFUSED(tg::backward(x * x), "NoGrad");
}

TEST(Backward, SlicesAddUpWithoutTouchingSharedGradients) {
  const Tensor x = tg::zeros({3}).trace();
  const Tensor other = tg::zeros({3}).trace();
  const Tensor first = tg::select(x, 0, 0);
  const tg::Gradients gradients = tg::backward(first + tg::sum(tg::exp(x + other)) + tg::sum(tg::slice(x, 0, 0, 2)));
  EXPECT_TRUE(holds(gradients[x], {3, 2, 1}));
  EXPECT_TRUE(holds(gradients[other], {1, 1, 1}));
}

TEST(Gradients, AccumulateAndScaleAsValues) {
  const Tensor a = tg::tensor(1.0).trace();
  const Tensor b = tg::tensor(2.0).trace();
  const tg::Gradients first = tg::backward(a * b);
  tg::Gradients total;
  total += first;
  total += tg::backward(a * 5);
  total *= 2;
  EXPECT_TRUE(holds(total[a], {14}));
  EXPECT_TRUE(holds(total[b], {2}));
  EXPECT_TRUE(holds(first[a], {2}));
  total.set(b, total[a]);
  EXPECT_TRUE(holds(total[b], {14}));
  EXPECT_REFUSED(total.set(b, tg::ones({2})), "[2]");

  tg::Gradients partial;
  partial += tg::backward(a * b, {.wrt = {a}});
  EXPECT_REFUSED(partial[b], ".wrt");
}

TEST(SavedValues, NoWriteReachesThem) {
  const Tensor x = tg::tensor({1.0, 1.0}).trace();
  Tensor whole = tg::tensor({2.0, 3.0, 4.0});
  Tensor view = tg::slice(whole, 0, 0, 2);
  Tensor result = tg::exp(x * view);
  const Tensor loss = tg::sum(result);
  result = result.detach();
  for (Tensor* each : {&whole, &view, &result}) {
    each->modify<double>([](std::span<double> values) { std::ranges::fill(values, 0); });
  }
  EXPECT_TRUE(holds(tg::backward(loss)[x], {2 * std::exp(2.0), 3 * std::exp(3.0)}));
}

TEST(SavedValues, NoStepOrLoadReachesThem) {
  tg::nn::Linear layer(2, 1, {.bias = false});
  tg::optim::SGD sgd(layer.parameters(), {.lr = 1, .momentum = 0.9});
  tg::optim::Adam adam(layer.parameters(), {.lr = 1});
  const Tensor x = tg::ones({2}).trace();
  const std::vector<std::function<void()>> changes{[&] { sgd.step(tg::backward(layer(x))); },
                                                   [&] { adam.step(tg::backward(layer(x))); },
                                                   [&] { layer.load_state_dict({{"weight", tg::full({1, 2}, 9)}}); }};
  for (const auto& change : changes) {
    const std::vector<double> weight = layer.weight.value().to_vector<double>();
    const Tensor loss = layer(x);
    change();
    EXPECT_FALSE(holds(layer.weight, weight));
    EXPECT_TRUE(holds(tg::backward(loss)[x], weight, 0));
  }
}

}  // namespace
