// Learns XOR, and says whether the library can write .npz files.
#include <tapegrad/tapegrad.hpp>

#include <iostream>

namespace tg = tapegrad;

int main() {
  tg::seed(0);
  const tg::Tensor x = tg::tensor({{0.f, 0.f}, {0.f, 1.f}, {1.f, 0.f}, {1.f, 1.f}});
  const tg::Tensor y = tg::tensor({0, 1, 1, 0});
  tg::nn::Sequential net(tg::nn::Linear(2, 16), tg::nn::Tanh(), tg::nn::Linear(16, 2));
  tg::optim::Adam adam(net.parameters(), {.lr = 0.05});
  for (int step = 0; step < 200; ++step) adam.step(tg::backward(tg::cross_entropy(net(x), y)));
  if (!tg::allclose(tg::argmax(net(x), 1), y)) return 1;

  try {
    tg::save_npz("net.npz", net.state_dict());
    std::cout << "saved " << tg::load_npz("net.npz").size() << " tensors\n";
  } catch (const tg::Error& error) {
    std::cout << error.what() << '\n';
  }
}
