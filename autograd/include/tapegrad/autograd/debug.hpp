// Ways to see what the ops did.
#pragma once

#include <tapegrad/core/tensor.hpp>

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace tapegrad {

namespace detail {
class Observer;
class Timeline;
}  // namespace detail

/// While one lives, the first op or derivative on this thread that turns finite numbers into NaN or infinity throws,
/// as does one that turns infinity into NaN. The error names the op, its inputs' shapes and, in a program with debug
/// information, the line that called it.
class DetectAnomaly {
 public:
  [[nodiscard]] DetectAnomaly();
  ~DetectAnomaly();
  DetectAnomaly(const DetectAnomaly&) = delete;
  DetectAnomaly& operator=(const DetectAnomaly&) = delete;

 private:
  std::unique_ptr<detail::Observer> watch_;
};

/// The tape that ends in `x`, in Graphviz's language. Throws if `x` is untraced.
[[nodiscard]] std::string to_dot(const Tensor& x);

/// What one op cost in one direction.
struct ProfileTotals {
  std::int64_t calls = 0;  ///< how often it ran
  double seconds = 0;      ///< its own time, without that of other rows
  std::int64_t bytes = 0;  ///< the size of what it made; views count as nothing
};

/// One line of a profile.
struct ProfileRow {
  std::string op;               ///< the op's name
  ProfileTotals forward = {};   ///< its kernel
  ProfileTotals backward = {};  ///< its backward rule, with the ops that this applies
};

/// Times the ops that this thread runs, from its construction until `stop`. It must end on the same thread.
class Profiler {
 public:
  [[nodiscard]] Profiler();
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// Takes no more measurements.
  void stop();
  /// The totals for each op, the slowest first.
  std::vector<ProfileRow> rows() const;
  /// Writes the first million calls as JSON for Perfetto or Chrome's trace viewer. Throws if the stream fails.
  void write_chrome_trace(std::ostream& out) const;

 private:
  std::unique_ptr<detail::Timeline> timeline_;
};

/// Prints the rows as a table.
std::ostream& operator<<(std::ostream& out, const Profiler& profiler);

}  // namespace tapegrad
