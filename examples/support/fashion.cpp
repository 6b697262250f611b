#include "examples/support/fashion.hpp"

#include <tapegrad/tapegrad.hpp>

#include <stdexcept>
#include <string>
#include <vector>

namespace tg = tapegrad;

namespace example {
namespace {

tg::Tensor load(const std::filesystem::path& folder, const std::string& name) {
  for (const char* ending : {".gz", ""}) {
    if (exists(folder / (name + ending))) return tg::load_idx(folder / (name + ending));
  }
  throw std::runtime_error(folder.string() + " has no " + name + ".gz. On Debian and Ubuntu: apt install " +
                           "dataset-fashion-mnist. Or get the four files from " +
                           "https://github.com/zalandoresearch/fashion-mnist and give their folder with --data");
}

Images load_part(const std::filesystem::path& folder, const std::string& part) {
  const tg::Tensor pixels = load(folder, part + "-images-idx3-ubyte");
  const tg::Tensor labels = load(folder, part + "-labels-idx1-ubyte");
  if (pixels.shape() != tg::Shape{labels.numel(), 28, 28}) {
    throw std::runtime_error("the " + part + " files in " + folder.string() +
                             " do not hold a 28 by 28 image for each label");
  }
  return {.pixels = tg::unsqueeze(pixels, 1) / 255, .labels = tg::cast(labels, tg::int64)};
}

}  // namespace

Fashion load_fashion(const std::filesystem::path& folder) {
  return {.train = load_part(folder, "train"), .test = load_part(folder, "t10k")};
}

double accuracy_on(const Images& images, const std::function<tg::Tensor(const tg::Tensor&)>& model) {
  const tg::NoGrad no_grad;
  std::vector<tg::Tensor> scores;
  for (const tg::Tensor& batch : tg::split(images.pixels, 0, 250)) scores.push_back(model(batch));
  return tg::nn::accuracy(tg::concat(scores), images.labels);
}

}  // namespace example
