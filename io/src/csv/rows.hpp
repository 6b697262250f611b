// Splitting text into rows of cells.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tapegrad::detail {

/// Far above any real table. It keeps a file that is all delimiters from filling the memory.
inline constexpr std::size_t max_csv_columns = 1'000'000;

struct CsvRow {
  std::vector<std::string> cells;
  std::int64_t line = 0;  ///< where it starts, from 1

  /// The number of cells that are not empty.
  std::size_t filled() const;
  /// The number of cells up to the last such one.
  std::size_t reach() const;
};

/// Reads text whose lines end in '\n' alone.
class RowReader {
 public:
  RowReader(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  /// Passes over whole lines, whatever quotes they have, up to the start of `line`.
  void skip_to(std::int64_t line);
  /// Reads the next row that is not an empty line, or returns false at the end.
  bool next(CsvRow& row);
  std::size_t unread() const { return rest_.size(); }

 private:
  bool is_padding(char letter) const { return (letter == ' ' || letter == '\t') && letter != delimiter_; }
  std::size_t after_padding(std::size_t at) const;
  bool ends_cell(std::size_t at) const { return at == rest_.size() || rest_[at] == delimiter_ || rest_[at] == '\n'; }
  bool skip_aligning_spaces();
  void read_plain(std::string& cell);
  bool read_quoted(std::string& cell, std::size_t column);

  std::string_view rest_;
  char delimiter_;
  std::int64_t line_ = 1;
};

/// `cell` without the spaces around it, no-break ones included.
std::string_view trimmed(std::string_view cell);

}  // namespace tapegrad::detail
