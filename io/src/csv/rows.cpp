#include "io/src/csv/rows.hpp"

#include <algorithm>

#include "io/src/file_errors.hpp"

namespace tapegrad::detail {

std::size_t CsvRow::filled() const { return cells.size() - std::ranges::count(cells, std::string_view()); }

std::size_t CsvRow::reach() const {
  std::size_t count = cells.size();
  while (count > 0 && cells[count - 1].empty()) --count;
  return count;
}

std::string_view trimmed(std::string_view cell) {
  for (std::size_t before = 0; before != cell.size();) {
    before = cell.size();
    for (const std::string_view space : {" ", "\t", "\u00A0"}) {
      if (cell.starts_with(space)) cell.remove_prefix(space.size());
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return cell;
}

void RowReader::skip_to(std::int64_t line) {
  for (; line_ < line && !rest_.empty(); ++line_) rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size() - 1) + 1);
}

std::size_t RowReader::after_padding(std::size_t at) const {
  while (at < rest_.size() && is_padding(rest_[at])) ++at;
  return at;
}

/// Where spaces are the delimiter, a run of them is one, and those at either end of a line are none.
bool RowReader::skip_aligning_spaces() {
  const std::size_t count = delimiter_ == ' ' ? std::min(rest_.find_first_not_of(' '), rest_.size()) : 0;
  rest_.remove_prefix(count);
  return count > 0;
}

void RowReader::read_plain(std::string& cell) {
  std::size_t end = 0;
  while (!ends_cell(end)) ++end;
  cell = trimmed(rest_.substr(0, end));
  rest_.remove_prefix(end);
}

/// Returns false, having read nothing, where the quotes are only part of the text, as in: "Iris" data.
bool RowReader::read_quoted(std::string& cell, std::size_t column) {
  std::string inside;
  std::size_t at = 1;
  while (true) {
    const std::size_t quote = rest_.find('"', at);
    if (quote == std::string_view::npos) refuse("line ", line_, ", column ", column + 1, ": a quote is never closed");
    inside += rest_.substr(at, quote - at);
    at = quote + 1;
    if (!rest_.substr(at).starts_with('"')) break;
    inside += rest_[at++];
  }
  const std::int64_t breaks = std::ranges::count(inside, '\n');
  at = after_padding(at);
  if (!ends_cell(at)) {
    if (breaks == 0) return false;
    refuse("line ", line_, ", column ", column + 1, ": a quote runs on into the middle of a cell on line ",
           line_ + breaks, "; close it, or double it if it is part of the text");
  }
  cell = trimmed(inside);
  line_ += breaks;
  rest_.remove_prefix(at);
  return true;
}

bool RowReader::next(CsvRow& row) {
  for (rest_.remove_prefix(after_padding(0)); rest_.starts_with('\n'); ++line_) rest_.remove_prefix(after_padding(1));
  if (rest_.empty()) return false;
  row.line = line_;
  row.cells.clear();
  for (bool more = true; more;) {
    if (row.cells.size() == max_csv_columns) refuse("line ", row.line, " has over ", max_csv_columns, " cells");
    rest_.remove_prefix(after_padding(0));
    skip_aligning_spaces();
    std::string& cell = row.cells.emplace_back();
    if (!rest_.starts_with('"') || !read_quoted(cell, row.cells.size() - 1)) read_plain(cell);
    if (skip_aligning_spaces() && !ends_cell(0)) continue;
    more = rest_.starts_with(delimiter_);
    if (!rest_.empty()) rest_.remove_prefix(1);
  }
  ++line_;
  return true;
}

}  // namespace tapegrad::detail
