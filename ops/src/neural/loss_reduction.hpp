#pragma once

#include <tapegrad/ops/losses.hpp>
#include <tapegrad/ops/reductions.hpp>

namespace tapegrad::detail {

inline Tensor reduced(const Tensor& losses, LossReduction reduction) {
  if (reduction == LossReduction::None) return losses;
  return reduction == LossReduction::Mean ? mean(losses) : sum(losses);
}

}  // namespace tapegrad::detail
