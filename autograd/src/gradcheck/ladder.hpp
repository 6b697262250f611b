// The derivative of one number along one direction, from central differences at ever smaller steps.
#pragma once

#include <limits>
#include <vector>

namespace tapegrad::detail {

struct Estimate {
  double value = std::numeric_limits<double>::quiet_NaN();
  double error = std::numeric_limits<double>::infinity();  ///< a bound, with a margin
  double step = 0;                                         ///< the smallest that went into it
  bool kink = true;                                        ///< no step was small enough to see a smooth function
};

struct Judgement {
  Estimate estimate;
  bool agrees = false;
  bool final = false;  ///< it agrees, and smaller steps would tell no more
};

/// Every bound is in proportion to the function's own values, so scaling the function changes no judgement.
class Ladder {
 public:
  static constexpr double ratio = 4;  ///< of each step to the next

  /// `noise` is the rounding error to expect in the function's value, and `epsilon` the precision that it works in.
  Ladder(double noise, double epsilon) : noise_(noise), epsilon_(epsilon) {}

  /// Adds f(step) - f(0) and f(-step) - f(0). They may be NaN, outside the function's domain.
  void add(double step, double up, double down);

  Judgement judge(double claim) const;
  /// The estimate, without a claim to judge.
  Estimate best() const { return judge(0).estimate; }

 private:
  struct Rung {
    double step, up, down;
  };
  /// What three neighbouring rungs say.
  struct Window {
    double step;
    double value;
    double roughness;  ///< how far they are from those of a smooth function
    double rounding;
    double hidden_noise = 0;  ///< rounding that `noise` did not foresee, but smaller steps showed
    bool went_flat = false;   ///< the function moved at larger steps, and does not at these

    double error() const;
    bool admits(double claim) const;
  };

  double noise_;
  double epsilon_;
  bool moved_ = false;
  std::vector<Rung> rungs_;
  std::vector<Window> windows_;
};

}  // namespace tapegrad::detail
