#pragma once

#include "core/src/op.hpp"

namespace tapegrad::detail {

/// Whether `custom_op` made this op, so that it runs a user's code.
bool is_custom(const Op& op);

}  // namespace tapegrad::detail
