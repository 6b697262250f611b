// The tape under strain: depth, memory, threads and exceptions.
#include <pthread.h>
#include <tapegrad/tapegrad.hpp>

#include <functional>
#include <stdexcept>

#include "tests/support/expect.hpp"
#include "tests/support/threads.hpp"

namespace {

using tg::Tensor;

std::int64_t live_bytes() { return tg::memory_stats().live_bytes; }

void on_small_stack(std::function<void()> work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, std::size_t{256} << 10), 0);
  const auto start = [](void* given) -> void* {
    (*static_cast<std::function<void()>*>(given))();
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

using Step = Tensor (*)(const Tensor&);
Tensor once(const Tensor& x) { return -x; }
Tensor twice(const Tensor& x) { return tg::maximum(x, x); }

Tensor chain(Tensor x, Step step, int depth) {
  for (int i = 0; i < depth; ++i) x = step(x);
  return x;
}

TEST(DeepTape, AMillionOpsAreRewoundAndDroppedOnASmallStack) {
  const std::int64_t before = live_bytes();
  on_small_stack([] {
    const Tensor x = tg::tensor(2.0).trace();
    for (const Step step : {once, twice}) {
      EXPECT_TRUE(holds(tg::backward(chain(x, step, 1'000'000))[x], {1}));
      EXPECT_TRUE(chain(x, step, 1'000'000).tape());
    }
  });
  EXPECT_EQ(live_bytes(), before);
}

TEST(DeepTape, NothingElseRecursesOverItEither) {
  on_small_stack([] {
    const auto deep = [](const Tensor& x) { return chain(x, twice, 20'000); };
    const Tensor x = tg::tensor(2.0).trace();
    const Tensor y = deep(x);
    EXPECT_EQ(y.tape().value().size(), 20'000);
    EXPECT_GT(tg::to_dot(y).size(), 20'000U);
    EXPECT_TRUE(holds(tg::backward(y, {.wrt = {x}, .differentiable = true})[x], {1}));
    EXPECT_TRUE(holds(tg::grad(deep)(x), {1}));
    EXPECT_TRUE(holds(tg::grad(tg::checkpoint(deep))(x.detach()), {1}));
  });
}

TEST(TapeMemory, ADroppedTapeFreesAll) {
  const auto f = [](const Tensor& x) { return tg::sum(tg::softmax(tg::exp(x) * tg::tanh(x), 0) * x); };
  const std::int64_t before = live_bytes();
  {
    const Tensor x = tg::randn({100}).trace();
    const Tensor unrewound = f(x);
    const Tensor slope = tg::backward(f(x), {.differentiable = true})[x];
    const Tensor curvature = tg::backward(tg::sum(slope), {.differentiable = true})[x];
    const Tensor hessian = tg::hessian(tg::checkpoint(f))(x);
    const auto pulled = tg::vjp(f, x);
    EXPECT_GT(live_bytes(), before);
  }
  EXPECT_EQ(live_bytes(), before);
}

TEST(TapeMemory, OnlyWhatBackwardReadsIsSavedAndOnlyUntilThen) {
  constexpr std::int64_t bytes = 400'000;
  const Tensor x = tg::ones({bytes / 4}).trace();
  const std::int64_t before = live_bytes();
  const Tensor loss = tg::sum(tg::exp(-(x + 1) * 2) + x);
  EXPECT_NEAR(live_bytes() - before, bytes, bytes * 0.1);
  EXPECT_EQ(tg::backward(loss).size(), 1U);
  EXPECT_LT(live_bytes() - before, bytes / 10);
}

TEST(TapeThreads, RunTheirOwnTapesFromTheSameLeaves) {
  const tg::Parameter weight(tg::tensor({1.0, 2.0}));
  const Tensor leaf = tg::tensor(3.0).trace();
  on_threads(4, [&](std::size_t thread) {
    const auto scale = static_cast<double>(thread + 1);
    for (int i = 0; i < 500; ++i) {
      const tg::Gradients gradients = tg::backward(tg::sum(weight * weight * leaf * scale));
      ASSERT_TRUE(holds(gradients[weight], {6 * scale, 12 * scale}));
      ASSERT_TRUE(holds(gradients[leaf], {5 * scale}));
    }
  });
}

TEST(TapeThreads, ShareARetainedTapeAndAPullback) {
  const auto f = [](const Tensor& t) { return tg::sum(tg::checkpoint(tg::square)(t) * t); };
  const Tensor x = tg::tensor({1.0, 2.0}).trace();
  const Tensor shared = f(x);
  const auto pullback = tg::vjp(f, x).second;
  on_threads(4, [&](std::size_t /*thread*/) {
    for (int i = 0; i < 200; ++i) {
      ASSERT_TRUE(holds(tg::backward(shared * 2, {.retain = true})[x], {6, 24}));
      ASSERT_TRUE(holds(pullback(tg::tensor(1.0)), {3, 12}));
    }
  });
}

TEST(TapeThreads, OnlyOneReleasesASharedTape) {
  for (int round = 0; round < 30; ++round) {
    const Tensor x = tg::tensor(3.0).trace();
    const Tensor y = x * x;
    std::atomic<int> refusals = 0;
    on_threads(3, [&](std::size_t) {
      refusals += refuses([&] { EXPECT_TRUE(holds(tg::backward(y)[x], {6})); }, {".retain"}) ? 1 : 0;
    });
    EXPECT_EQ(refusals, 2);
  }
}

struct Refusal : std::runtime_error {
  Refusal() : std::runtime_error("the user's own") {}
};

/// A sum that throws at a negative element: in `reduce`, or else in `partial_grad`.
template <bool InForward>
struct FussySum {
  using State = double;
  static State init() { return 0; }
  static void reduce(State& state, double x) { state += InForward && x < 0 ? throw Refusal() : x; }
  static void merge(State& state, const State& other) { state += other; }
  static double finalize(const State& state) { return state; }
  template <class V>
  static V partial_grad(const V& /*result*/, const V& x) {
    if constexpr (std::is_arithmetic_v<V>) {
      if (x >= 0) return 1;
    }
    throw Refusal();
  }
};

TEST(UsersExceptions, ReachTheCallerOnAnyThreadAndLeakNothing) {
  const auto refuse = [](const auto&...) -> Tensor { throw Refusal(); };
  const auto pass = [](const Tensor& first, const auto&...) { return first; };
  const std::vector<std::function<Tensor(const Tensor&)>> faulty{
      [](const Tensor& x) { return tg::reduce(x, FussySum<true>{}); },
      [](const Tensor& x) { return tg::reduce(x, FussySum<false>{}); }, tg::custom_op("forward", refuse, pass),
      tg::custom_op("backward", pass, refuse), [&](const Tensor& x) { return tg::on_gradient(x, refuse); }};
  // The last element is the bad one, so that a worker is the likeliest to meet it.
  const Tensor values = tg::concat({tg::ones({100'000}), -tg::ones({1})});
  const auto try_all = [&](std::size_t /*thread*/) {
    for (const auto& op : faulty) {
      const auto f = [&](const Tensor& x) { return tg::sum(tg::sin(op(x * 2))); };
      EXPECT_THROW(static_cast<void>(tg::backward(f(values.trace()))), Refusal);
      EXPECT_THROW(tg::vmap(tg::grad(tg::checkpoint(f)))(tg::unsqueeze(values, 0)), Refusal);
      const Tensor x = tg::tensor(3.0).trace();  // no mode is left switched on
      EXPECT_TRUE(holds(tg::backward(x * x * tg::ones_like(tg::rand({})))[x], {6}));
      EXPECT_EQ(x.item<double>(), 3);
    }
  };
  const ThreadCount limit(2);
  const std::int64_t before = live_bytes();
  try_all(0);
  on_threads(2, try_all);
  EXPECT_EQ(live_bytes(), before);
}

}  // namespace
