// After a failed check: which op is at fault, and how.
#pragma once

#include <optional>
#include <string>

#include "autograd/src/gradcheck/compare.hpp"

namespace tapegrad::detail {

struct Culprit {
  std::string name;
  std::string input_shapes;
  Finding finding;  ///< for the op alone
};

struct Search {
  std::optional<Culprit> culprit = {};
  std::size_t op_count = 0;
  std::string kinked_op = {};  ///< an op that is right, but was not at a smooth point
};

/// Checks each op between the subject's inputs and outputs alone, at its recorded inputs and up to `options.order`,
/// for the first that fails with `verdict`.
Search find_culprit(const Subject& subject, Verdict verdict, const GradCheckOptions& options, Generator& generator);

/// The common slip that explains a mismatch, or nothing.
std::string likely_cause(const Finding& finding, Generator& generator);

}  // namespace tapegrad::detail
