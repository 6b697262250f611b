#include <tapegrad/core/factories.hpp>
#include <tapegrad/optim/schedules.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "nn/src/checks.hpp"
#include "nn/src/state_check.hpp"

namespace tapegrad::optim {

using namespace detail;

namespace {

constexpr std::string_view plateau = "ReduceLROnPlateau";

double ratio(std::int64_t part, std::int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

auto stairs(std::int64_t period, const StepLROptions& options) {
  positive("StepLR", "the period", period);
  not_negative("StepLR", "gamma", options.gamma);
  return [=](double starting, std::int64_t steps) {
    const std::int64_t falls = steps / period;
    return starting * std::pow(options.gamma, falls);
  };
}

auto line(std::int64_t length, const LinearLROptions& options) {
  positive("LinearLR", "the length", length);
  not_negative("LinearLR", "start_factor", options.start_factor);
  not_negative("LinearLR", "end_factor", options.end_factor);
  return [=](double starting, std::int64_t steps) {
    return starting * std::lerp(options.start_factor, options.end_factor, ratio(std::min(steps, length), length));
  };
}

auto cosine(std::int64_t length, const CosineAnnealingLROptions& options) {
  constexpr std::string_view who = "CosineAnnealingLR";
  not_negative(who, "eta_min", options.eta_min);
  if (not_negative(who, "warmup", options.warmup) >= positive(who, "the length", length)) {
    fail(who, "a warm-up of ", options.warmup, " steps leaves nothing of the length, ", length);
  }
  return [=](double starting, std::int64_t steps) {
    if (steps < options.warmup) return starting * ratio(steps + 1, options.warmup + 1);
    const double angle = std::numbers::pi * ratio(steps - options.warmup, length - options.warmup);
    return std::lerp(options.eta_min, starting, (1 + std::cos(angle)) / 2);
  };
}

}  // namespace

Schedule::Schedule(Optimizer& optimizer, std::function<double(double, std::int64_t)> rate)
    : optimizer_(&optimizer), rate_(std::move(rate)) {
  if (!rate_) fail("Schedule", "the function is empty");
  move_to(0);
}

/// A group that was added since the last step starts from the rate that it has now.
std::vector<double> Schedule::starting_rates() const {
  if (!rate_) fail("Schedule", "it was moved from");
  std::vector<double> rates = starting_;
  while (rates.size() < optimizer_->group_count()) rates.push_back(optimizer_->lr(rates.size()));
  return rates;
}

void Schedule::move_to(std::int64_t steps) {
  starting_ = starting_rates();
  std::vector<double> rates = starting_;
  for (double& rate : rates) rate = not_negative("Schedule", "the rate", rate_(rate, steps));
  for (std::size_t group = 0; group < rates.size(); ++group) optimizer_->set_lr(rates[group], group);
  steps_ = steps;
}

void Schedule::step() { move_to(steps_ + 1); }

StateDict Schedule::state_dict() const { return {{"step", tensor(steps_)}, {"starting_lr", tensor(starting_rates())}}; }

void Schedule::load_state_dict(const StateDict& state) {
  Misfits(state_dict(), state).require_none("Schedule");
  std::vector<double> rates = state.at("starting_lr").to_vector<double>();
  for (const double rate : rates) not_negative("Schedule", "starting_lr", rate);
  steps_ = saved_count("Schedule", state, "step");
  starting_ = std::move(rates);
}

StepLR::StepLR(Optimizer& optimizer, std::int64_t period, const StepLROptions& options)
    : Schedule(optimizer, stairs(period, options)) {}

LinearLR::LinearLR(Optimizer& optimizer, std::int64_t length, const LinearLROptions& options)
    : Schedule(optimizer, line(length, options)) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, std::int64_t length, const CosineAnnealingLROptions& options)
    : Schedule(optimizer, cosine(length, options)) {}

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options)
    : optimizer_(&optimizer),
      options_(options),
      best_((options.maximize ? -1 : 1) * std::numeric_limits<double>::infinity()) {
  if (not_negative(plateau, "factor", options.factor) >= 1) {
    fail(plateau, "factor must be below 1, but is ", options.factor);
  }
  not_negative(plateau, "patience", options.patience);
  not_negative(plateau, "threshold", options.threshold);
  not_negative(plateau, "cooldown", options.cooldown);
  not_negative(plateau, "min_lr", options.min_lr);
}

void ReduceLROnPlateau::step(double metric) {
  const double margin = std::isfinite(best_) ? options_.threshold * std::abs(best_) : 0;
  const bool improved = options_.maximize ? metric > best_ + margin : metric < best_ - margin;
  if (improved) best_ = metric;
  bad_steps_ = improved || cooldown_left_ > 0 ? 0 : bad_steps_ + 1;
  if (cooldown_left_ > 0) --cooldown_left_;
  if (bad_steps_ <= options_.patience) return;

  for (std::size_t group = 0; group < optimizer_->group_count(); ++group) {
    const double rate = optimizer_->lr(group);
    optimizer_->set_lr(std::min(rate, std::max(rate * options_.factor, options_.min_lr)), group);
  }
  bad_steps_ = 0;
  cooldown_left_ = options_.cooldown;
}

StateDict ReduceLROnPlateau::state_dict() const {
  return {{"best", tensor(best_)}, {"bad_steps", tensor(bad_steps_)}, {"cooldown_left", tensor(cooldown_left_)}};
}

void ReduceLROnPlateau::load_state_dict(const StateDict& state) {
  Misfits(state_dict(), state).require_none(plateau);
  ReduceLROnPlateau loaded = *this;
  loaded.best_ = state.at("best").item<double>();
  if (std::isnan(loaded.best_)) fail(plateau, "best is NaN");
  loaded.bad_steps_ = saved_count(plateau, state, "bad_steps");
  loaded.cooldown_left_ = saved_count(plateau, state, "cooldown_left");
  *this = loaded;
}

}  // namespace tapegrad::optim
