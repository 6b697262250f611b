// Scoring a classifier, and keeping figures from a run.
#pragma once

#include <tapegrad/core/state_dict.hpp>
#include <tapegrad/core/tensor.hpp>

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace tapegrad::nn {

/// The share of the integer `targets` that are predicted. `predictions` holds either class numbers in the same shape,
/// or float scores with the classes along axis 1, as `cross_entropy` takes them. Scores with a NaN throw.
double accuracy(const Tensor& predictions, const Tensor& targets);

/// For the same arguments, int64 counts of shape [classes, classes]: a row for each target, a column for each
/// prediction.
Tensor confusion_matrix(const Tensor& predictions, const Tensor& targets, std::int64_t classes);

/// Rows of numbers, kept in memory and in a CSV file that can be read while the run goes on.
/// In a `Checkpoint`, it makes a resumed run's file that of a run that never stopped.
class MetricsLog {
 public:
  /// The file is replaced at the first `add`.
  MetricsLog(std::filesystem::path path, std::vector<std::string> columns);

  /// Adds a row, with a number for each column.
  void add(std::initializer_list<Scalar> row);
  /// The same for a row whose length is known at run time.
  void add(const std::vector<double>& row);
  /// A column's values so far, as float64.
  Tensor column(std::string_view name) const;

  /// The columns, by name.
  StateDict state_dict() const;
  /// Replaces the rows, and the file at the next `add`. If anything does not fit, it changes nothing and throws.
  void load_state_dict(const StateDict& state);

 private:
  std::filesystem::path path_;
  std::vector<std::string> names_;
  std::vector<double> cells_;  // row by row
  bool file_is_current_ = false;
};

}  // namespace tapegrad::nn
