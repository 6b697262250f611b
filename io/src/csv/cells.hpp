// What the text of one cell means.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tapegrad::detail {

/// Whether the cell is one of `words`, in any ASCII letter case.
bool is_one_of(std::string_view cell, const std::vector<std::string>& words);

/// The cell as `std::from_chars` reads it, if it is a number whose decimal mark is `mark`.
/// Thousands may be set apart by the other mark, a space or an apostrophe.
std::optional<std::string> plain_number(std::string_view cell, char mark);

/// Whether the cell is meant as a number, with either mark, and perhaps in an accountant's way: 12%, $5, (3) or 3-.
bool looks_numeric(std::string_view cell);

}  // namespace tapegrad::detail
