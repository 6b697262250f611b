#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tapegrad::detail {

/// The calls that led to its construction. Looking up their lines is slow, so that waits until it is asked for.
class CallStack {
 public:
  CallStack();

  /// "file:line" of the innermost call in the user's code. Empty without libbacktrace or debug information.
  std::string user_line() const;

 private:
  std::vector<std::uintptr_t> addresses_;
};

}  // namespace tapegrad::detail
