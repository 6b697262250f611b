#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>

using Step = std::function<void()>;

/// The median over 7 batches of about 40 ms each, after 100 ms of warm-up.
inline double microseconds(const Step& step) {
  using Clock = std::chrono::steady_clock;
  const auto since = [](Clock::time_point start) {
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  };
  step();
  int calls = 0;
  for (const auto start = Clock::now(); since(start) < 1e5; ++calls) step();
  const int batch = std::max(1, calls * 2 / 5);
  std::array<double, 7> times{};
  for (double& time : times) {
    const auto start = Clock::now();
    for (int i = 0; i < batch; ++i) step();
    time = since(start) / batch;
  }
  std::ranges::sort(times);
  return times[3];
}
