// Accuracy and the confusion matrix.
#include <tapegrad/core/factories.hpp>
#include <tapegrad/nn/metrics.hpp>
#include <tapegrad/ops/logic.hpp>
#include <tapegrad/ops/reductions.hpp>

#include "nn/src/checks.hpp"

namespace tapegrad::nn {

using namespace detail;

namespace {

/// Class numbers in the shape of `targets`.
Tensor predicted_classes(std::string_view who, const Tensor& predictions, const Tensor& targets) {
  if (is_floating(targets.dtype())) fail(who, "the targets must be class numbers, but are ", targets.dtype());
  Tensor classes = predictions.detach();
  if (is_floating(classes.dtype())) {
    if (classes.rank() < 2 || classes.size(1) < 2) {
      fail(who, "scores need two or more classes along axis 1, but have shape ", classes.shape(),
           "; for one logit a sample, pass `logits > 0`");
    }
    if (any(isnan(classes)).item<bool>()) fail(who, "the scores hold NaN; has the training diverged?");
    classes = argmax(classes, 1);
  }
  if (classes.shape() != targets.shape()) {
    fail(who, "predictions of shape ", predictions.shape(), " do not go with targets of shape ", targets.shape());
  }
  return classes;
}

}  // namespace

double accuracy(const Tensor& predictions, const Tensor& targets) {
  const Tensor right = predicted_classes("accuracy", predictions, targets) == targets;
  if (right.numel() == 0) fail("accuracy", "there are no samples");
  return sum(right).item<double>() / static_cast<double>(right.numel());
}

Tensor confusion_matrix(const Tensor& predictions, const Tensor& targets, std::int64_t classes) {
  constexpr std::string_view who = "confusion_matrix";
  const auto columns = predicted_classes(who, predictions, targets).to_vector<std::int64_t>();
  const auto rows = targets.to_vector<std::int64_t>();
  Tensor counts = zeros({positive(who, "the number of classes", classes), classes}, int64);
  counts.modify<std::int64_t>([&](std::span<std::int64_t> cells) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      for (const std::int64_t number : {rows[i], columns[i]}) {
        if (number < 0 || number >= classes)
          fail(who, "sample ", i, " has class ", number, ", but there are ", classes);
      }
      ++cells[static_cast<std::size_t>((rows[i] * classes) + columns[i])];
    }
  });
  return counts;
}

}  // namespace tapegrad::nn
