#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tapegrad::nn {

/// A progress bar on stderr, which goes when the object does. Where stderr is no terminal, it writes a plain line
/// every five seconds and one at the last step.
class Progress {
 public:
  /// For a job of `total` steps.
  Progress(std::string label, std::int64_t total);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Counts a step, as in `step({{"loss", value}})`. The bar shows the mean of each figure so far.
  void step(std::initializer_list<std::pair<std::string_view, double>> figures = {});
  /// That mean: NaN if no step gave the figure.
  double mean(std::string_view name) const;

 private:
  struct Figure {
    std::string name;
    double sum = 0;
    double count = 0;
  };
  void show(double now);

  std::string label_;
  std::int64_t total_;
  std::int64_t done_ = 0;
  std::vector<Figure> figures_;
  bool on_terminal_;
  double started_;  // in seconds
  double shown_;
};

}  // namespace tapegrad::nn
