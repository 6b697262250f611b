// Whole training steps: forward, backward and Adam.
#include <memory>

#include "bench/workloads.hpp"

namespace {

namespace nn = tg::nn;
using std::int64_t;
using tg::Tensor;

template <class Net, class Loss>
Step train(Net net, Loss loss) {
  auto adam = std::make_shared<tg::optim::Adam>(net.parameters(), tg::optim::AdamOptions{.lr = 1e-3});
  return [=]() mutable { adam->step(tg::backward(loss(net))); };
}

/// Cycles through 64 random batches, so that the net cannot memorise one and stop computing.
template <class Net>
Step classify(Net net, const Tensor& inputs, const Tensor& labels) {
  return train(std::move(net), [=, next = 0](const Net& model) mutable {
    next = (next + 1) % 64;
    return tg::cross_entropy(model(tg::select(inputs, 0, next)), tg::select(labels, 0, next));
  });
}

Step mlp_tiny(const Variant& variant) {
  const Tensor x = tg::randn({32 * variant.batch_factor, 2});
  const Tensor y = tg::randn({32 * variant.batch_factor, 1});
  return train(nn::Sequential(nn::Linear(2, 32), nn::Tanh(), nn::Linear(32, 32), nn::Tanh(), nn::Linear(32, 1)),
               [=](const nn::Sequential& net) { return tg::mse_loss(net(x), y); });
}

Step mlp(const Variant& variant) {
  const int64_t batch = 128 * variant.batch_factor;
  return classify(
      nn::Sequential(nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128), nn::ReLU(), nn::Linear(128, 10)),
      tg::randn({64, batch, 784}), tg::randint(0, 10, {64, batch}));
}

Step lenet(const Variant& variant) {
  const int64_t batch = 64 * variant.batch_factor;
  return classify(nn::Sequential(nn::Conv2d(1, 6, 5), nn::ReLU(), nn::MaxPool2d(2), nn::Conv2d(6, 16, 5), nn::ReLU(),
                                 nn::MaxPool2d(2), nn::Flatten(), nn::Linear(256, 120), nn::ReLU(), nn::Linear(120, 84),
                                 nn::ReLU(), nn::Linear(84, 10)),
                  tg::randn({64, batch, 1, 28, 28}), tg::randint(0, 10, {64, batch}));
}

template <class Net>
Step predict_tokens(Net net, int64_t batch, int64_t length) {
  return classify(std::move(net), tg::randint(0, 65, {64, batch, length}), tg::randint(0, 65, {64, batch * length}));
}

struct Lstm : nn::Module {
  nn::Embedding embed{65, 32};
  nn::LSTM cell{32, 128, {.batch_first = true}};
  nn::Linear head{128, 65};

  nn::Members members() override { return {{"embed", embed}, {"cell", cell}, {"head", head}}; }
  Tensor operator()(const Tensor& x) const { return tg::reshape(head(cell(embed(x)).output), {-1, 65}); }
};

Step lstm(const Variant& variant) {
  return predict_tokens(Lstm(), 32 * variant.batch_factor, 32 * variant.length_factor);
}

struct Block : nn::Module {
  nn::LayerNorm norm1{64};
  nn::LayerNorm norm2{64};
  nn::Linear qkv{64, 192};
  nn::Linear out{64, 64};
  nn::Linear up{64, 256};
  nn::Linear down{256, 64};

  nn::Members members() override {
    return {{"norm1", norm1}, {"norm2", norm2}, {"qkv", qkv}, {"out", out}, {"up", up}, {"down", down}};
  }
  Tensor operator()(Tensor x) const {
    const Tensor heads = tg::transpose(tg::reshape(qkv(norm1(x)), {-1, 64, 3, 4, 16}), {2, 0, 3, 1, 4});
    const Tensor mixed =
        tg::attention(tg::select(heads, 0, 0), tg::select(heads, 0, 1), tg::select(heads, 0, 2), {.causal = true});
    x += out(tg::reshape(tg::swap_axes(mixed, 1, 2), {-1, 64, 64}));
    return x + down(tg::gelu(up(norm2(x))));
  }
};

struct Gpt : nn::Module {
  nn::Embedding embed{65, 64};
  nn::Embedding position{64, 64};
  nn::Sequential body{Block(), Block(), nn::LayerNorm(64), nn::Linear(64, 65)};

  nn::Members members() override { return {{"embed", embed}, {"position", position}, {"body", body}}; }
  Tensor operator()(const Tensor& x) const { return tg::reshape(body(embed(x) + position.weight), {-1, 65}); }
};

Step gpt(const Variant& variant) { return predict_tokens(Gpt(), 16 * variant.batch_factor, 64); }

Step pinn(const Variant& variant) {
  const Tensor x = tg::rand({128 * variant.batch_factor, 1}).trace();
  const Tensor source = tg::randn_like(x);
  const auto derive = [x](const Tensor& y) {
    return tg::backward(tg::sum(y), {.wrt = {x}, .differentiable = true})[x];
  };
  return train(nn::Sequential(nn::Linear(1, 32), nn::Tanh(), nn::Linear(32, 32), nn::Tanh(), nn::Linear(32, 32),
                              nn::Tanh(), nn::Linear(32, 1)),
               [=](const nn::Sequential& net) { return tg::mse_loss(derive(derive(net(x))), source); });
}

}  // namespace

std::vector<Workload> training_workloads() {
  return {{"mlp_tiny", mlp_tiny}, {"mlp", mlp}, {"lenet", lenet}, {"lstm", lstm}, {"gpt", gpt}, {"pinn", pinn}};
}
