#include "autograd/src/gradcheck/ladder.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace tapegrad::detail {
namespace {

constexpr double margin = 4;
constexpr double sharp_enough = 1e-9;    // a relative error at which no smaller step is needed
constexpr double rule_rounding = 1e-11;  // what a correct rule may lose, relative to its result
constexpr double smallest_kink = 1e-6;   // relative to the derivative

/// Richardson's step: removes the term in h^power from values at a step and at the next smaller one.
double extrapolate(double coarse, double fine, int power) {
  return fine + ((fine - coarse) / (std::pow(Ladder::ratio, power) - 1));
}

}  // namespace

double Ladder::Window::error() const { return std::max(roughness, hidden_noise) + rounding; }

bool Ladder::Window::admits(double claim) const {
  return std::abs(claim - value) <= (margin * error()) + (rule_rounding * std::abs(value));
}

void Ladder::add(double step, double up, double down) {
  rungs_.push_back({step, up, down});
  moved_ = moved_ || up != 0 || down != 0;
  if (rungs_.size() < 3) return;

  // For a smooth function the central slope is f' + a h^2 + b h^4 + ..., and the gap between the two one-sided
  // slopes is c h + d h^3 + ... At a kink the gap stays as h goes to zero.
  std::array<double, 3> slope{};
  std::array<double, 3> gap{};
  bool flat = true;
  for (std::size_t i = 0; i < 3; ++i) {
    const Rung& rung = rungs_[rungs_.size() - 3 + i];
    slope[i] = (rung.up - rung.down) / (2 * rung.step);
    gap[i] = (rung.up + rung.down) / rung.step;
    flat = flat && rung.up == 0 && rung.down == 0;
  }
  const double coarse = extrapolate(slope[0], slope[1], 2);
  const double fine = extrapolate(slope[1], slope[2], 2);
  const double lasting_gap = extrapolate(extrapolate(gap[0], gap[1], 1), extrapolate(gap[1], gap[2], 1), 3);
  const Window window{.step = step,
                      .value = extrapolate(coarse, fine, 4),
                      .roughness = std::abs(fine - coarse) + std::abs(lasting_gap),
                      .rounding = (noise_ + (epsilon_ * (std::abs(up) + std::abs(down)))) / step,
                      .went_flat = flat && moved_};
  if (!std::isfinite(window.value) || !std::isfinite(window.error())) return;

  // Whatever roughness is left at this step was in the values at larger steps too.
  for (Window& earlier : windows_) {
    earlier.hidden_noise = std::max(earlier.hidden_noise, window.roughness * step / earlier.step);
  }
  windows_.push_back(window);
}

Judgement Ladder::judge(double claim) const {
  // Steps that rounding swallows whole look flat, so flatness can confirm a zero but refutes nothing.
  const auto counts = [&](const Window& window) { return !window.went_flat || window.admits(claim); };
  const Window* best = nullptr;
  for (const Window& window : windows_) {
    if (counts(window) && (best == nullptr || window.error() < best->error())) best = &window;
  }
  if (best == nullptr) return {};

  const double error = best->error();
  const bool still_improving = best == &windows_.back() && best != windows_.data() && 2 * error < (best - 1)->error();
  const bool kink = best->roughness > margin * margin * best->rounding && error > smallest_kink * std::abs(best->value);
  // The best window's error may be small by luck, so the nearly as good ones have a say.
  const bool agrees = std::ranges::any_of(windows_, [&](const Window& window) {
    return counts(window) && window.error() <= 2 * ratio * error && window.admits(claim);
  });
  const bool exhausted = error <= sharp_enough * std::abs(best->value) || error <= ratio * windows_.back().rounding;
  return {.estimate = {best->value, margin * error, best->step, kink && !still_improving},
          .agrees = agrees,
          .final = agrees && exhausted};
}

}  // namespace tapegrad::detail
