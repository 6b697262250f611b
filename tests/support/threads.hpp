#pragma once

#include <tapegrad/core/runtime.hpp>

#include <functional>
#include <future>
#include <vector>

/// Sets the kernels' thread count for the length of a scope.
class ThreadCount {
 public:
  explicit ThreadCount(int count) { tapegrad::set_num_threads(count); }
  ~ThreadCount() { tapegrad::set_num_threads(before_); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;

 private:
  int before_ = tapegrad::num_threads();
};

/// Runs `work(0)`, `work(1)`, ... at once, each on a new thread, and passes on their exceptions.
inline void on_threads(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::vector<std::future<void>> running;
  running.reserve(count);
  for (std::size_t i = 0; i < count; ++i) running.push_back(std::async(std::launch::async, work, i));
  for (std::future<void>& thread : running) thread.get();
}
