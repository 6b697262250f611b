#pragma once

#include <stdexcept>

namespace tapegrad {

/// What the library throws. The message gives the op, the offending values and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tapegrad
