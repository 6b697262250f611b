#include <tapegrad/io/csv.hpp>

#include <algorithm>

#include "io/src/csv/cells.hpp"
#include "io/src/csv/layout.hpp"
#include "io/src/csv/rows.hpp"
#include "io/src/csv/sheet.hpp"
#include "io/src/file_errors.hpp"
#include "io/src/source.hpp"
#include "io/src/unicode.hpp"

namespace tapegrad {
namespace detail {
namespace {

void check_options(const CsvOptions& options) {
  if (options.decimal && options.decimal != '.' && options.decimal != ',') refuse("`decimal` must be '.' or ','");
  if (options.skip_lines.value_or(0) < 0 || options.skip_last_rows.value_or(0) < 0) {
    refuse("`skip_lines` and `skip_last_rows` must not be negative");
  }
  const auto delimiter = static_cast<unsigned char>(options.delimiter.value_or(','));
  if (delimiter == '"' || delimiter == '\n' || delimiter == '\r' || delimiter > 127) {
    refuse("`delimiter` must be an ASCII character other than a quote or a line break");
  }
}

void unify_line_ends(std::string& contents) {
  std::size_t kept = 0;
  char previous = 0;
  for (const char letter : contents) {
    if (letter != '\n' || previous != '\r') contents[kept++] = letter == '\r' ? '\n' : letter;
    previous = letter;
  }
  contents.resize(kept);
}

std::string read_contents(const std::filesystem::path& path, const std::string& encoding) {
  InputFile file(path);
  auto [contents, complete] = decode(file.read_text(file.size()), encoding);
  const std::size_t valid = std::min(contents.find('\0'), contents.size());
  complete = complete && valid == contents.size();
  contents.resize(valid);
  unify_line_ends(contents);
  if (!complete) {
    file.refuse_format(encoding + " text", text("see line ", std::ranges::count(contents, '\n') + 1,
                                                ". Save it as CSV in UTF-8, or set the option `encoding`, ",
                                                R"(for example to "CP1252" or "UTF-16")"));
  }
  constexpr std::string_view byte_order_mark = "\uFEFF";
  if (contents.starts_with(byte_order_mark)) contents.erase(0, byte_order_mark.size());
  return std::move(contents);
}

/// The text up to its last `count` rows that are not blank.
std::string_view without_last_rows(std::string_view contents, const CsvLayout& layout, std::int64_t count) {
  if (count == 0) return contents;
  RowReader reader(contents, layout.delimiter);
  reader.skip_to(layout.first_line);
  std::vector<std::size_t> tails;
  for (CsvRow row; reader.next(row);) {
    if (row.filled() > 0) tails.push_back(reader.unread());
  }
  if (count >= std::ssize(tails)) refuse("it has no rows above the last ", count);
  return contents.substr(0, contents.size() - tails[tails.size() - 1 - count]);
}

/// A spreadsheet's row of sums would pass for one more sample, and a wild one.
void refuse_totals(const Sheet& sheet) {
  if (sheet.lines.size() < 3) return;
  const std::size_t last = sheet.lines.size() - 1;
  const auto has_label = [&](const Sheet::Column& column) {
    if (!is_one_of(column.cell(last), {"Total", "Totals", "Total:", "Grand Total", "Sum"})) return false;
    for (std::size_t row = 0; row < last; ++row) {
      if (column.cell(row) == column.cell(last)) return false;
    }
    return true;
  };
  if (std::ranges::none_of(sheet.columns, has_label)) return;
  refuse("line ", sheet.lines[last], " looks like totals; set the option `skip_last_rows` to 1, or to 0 if it is data");
}

void read_cells(Sheet& sheet, std::string_view contents, const CsvLayout& layout) {
  RowReader reader(contents, layout.delimiter);
  reader.skip_to(layout.first_line);
  CsvRow first;
  reader.next(first);
  const std::size_t width = first.cells.size();
  sheet.header = layout.header;
  sheet.names = layout.header ? first.cells : std::vector<std::string>(width);
  sheet.columns.resize(width);
  for (std::size_t column = 0; column < width; ++column) sheet.columns[column].place = column + 1;

  // Some programs end the header with a delimiter and not the rows, or the other way round.
  const bool padded = layout.header && layout.usual_cells >= std::max(first.reach(), width - 1);
  CsvRow row = first;
  for (bool more = !layout.header || reader.next(row); more; more = reader.next(row)) {
    if (row.filled() == 0 && (width > 1 || row.cells.size() > 1)) continue;
    if (row.cells.size() != width && !(padded && row.cells.size() == layout.usual_cells && row.reach() <= width)) {
      refuse("line ", row.line, ", column ", std::min(row.cells.size(), width) + 1, ": the row has ", row.cells.size(),
             row.cells.size() == 1 ? " cell" : " cells", ", but line ", first.line, " has ", width,
             sheet.lines.empty() ? "; if that is a title, set the option `skip_lines`" : "");
    }
    row.cells.resize(width);
    for (std::size_t column = 0; column < width; ++column) {
      Sheet::Column& into = sheet.columns[column];
      into.ends.push_back((into.letters += row.cells[column]).size());
    }
    sheet.lines.push_back(row.line);
  }
}

/// Spreadsheets write out the empty columns on either side of a table.
void drop_margins(Sheet& sheet) {
  const auto is_margin = [&](std::size_t at) { return sheet.names[at].empty() && sheet.columns[at].letters.empty(); };
  std::size_t end = sheet.columns.size();
  while (end > 1 && is_margin(end - 1)) --end;
  std::size_t begin = 0;
  while (sheet.header && begin + 1 < end && is_margin(begin)) ++begin;
  const auto keep = [&](auto& list) {
    list.resize(end);
    list.erase(list.begin(), list.begin() + static_cast<std::ptrdiff_t>(begin));
  };
  keep(sheet.names);
  keep(sheet.columns);
}

/// What the cells of a column say about it.
struct Tally {
  std::size_t numbers = 0;
  std::size_t texts = 0;
  std::size_t points = 0;  ///< numbers that only a decimal point explains
  std::size_t commas = 0;
  bool doubtful_point = false;  ///< a cell such as 1.234
  bool doubtful_comma = false;

  void add(std::string_view cell) {
    const bool with_point = plain_number(cell, '.').has_value();
    const bool marked = cell.find_first_of(".,") != std::string_view::npos;
    const bool with_comma = marked ? plain_number(cell, ',').has_value() : with_point;
    ++(with_point || with_comma || looks_numeric(cell) ? numbers : texts);
    if (with_point != with_comma) ++(with_point ? points : commas);
    if (with_point && with_comma && marked) {
      (cell.find('.') != std::string_view::npos ? doubtful_point : doubtful_comma) = true;
    }
  }
};

/// Each column's own numbers decide its decimal mark. Where they cannot, the other columns do, and then custom.
void classify_columns(Sheet& sheet, char delimiter, std::optional<char> decimal) {
  std::vector<Tally> tallies(sheet.columns.size());
  Tally file;
  for (std::size_t at = 0; at < tallies.size(); ++at) {
    Sheet::Column& column = sheet.columns[at];
    for (std::size_t row = 0; row < sheet.lines.size(); ++row) {
      if (!is_one_of(column.cell(row), sheet.missing)) tallies[at].add(column.cell(row));
    }
    column.is_text = tallies[at].texts > tallies[at].numbers;
    file.points += column.is_text ? 0 : tallies[at].points;
    file.commas += column.is_text ? 0 : tallies[at].commas;
  }
  for (std::size_t at = 0; at < tallies.size(); ++at) {
    const Tally& own = tallies[at];
    const Tally& votes = own.points + own.commas > 0 ? own : file;
    Sheet::Column& column = sheet.columns[at];
    column.mark = decimal.value_or(votes.commas > votes.points ? ',' : '.');
    if (decimal) continue;
    if (votes.points > 0 && votes.commas > 0) {
      column.mark_is_sure = false;
    } else if (votes.commas > 0) {
      column.mark_is_sure = delimiter != ',' || !own.doubtful_point;
    } else if (votes.points == 0) {
      column.mark_is_sure = delimiter != ';' && !own.doubtful_comma;
    }
  }
}

}  // namespace
}  // namespace detail

Table load_csv(const std::filesystem::path& path, const CsvOptions& options) {
  return detail::about_file("load_csv", path, [&] {
    detail::check_options(options);
    const std::string contents = detail::read_contents(path, options.encoding);
    const detail::CsvLayout layout = detail::find_layout(contents, options);
    auto sheet = std::make_shared<detail::Sheet>();
    sheet->file = path.string();
    sheet->missing = options.missing;
    detail::read_cells(*sheet, detail::without_last_rows(contents, layout, options.skip_last_rows.value_or(0)), layout);
    detail::drop_margins(*sheet);
    if (!options.skip_last_rows) detail::refuse_totals(*sheet);
    for (std::size_t at = 0; at < sheet->names.size() && !layout.header; ++at) sheet->names[at] = std::to_string(at);
    detail::classify_columns(*sheet, layout.delimiter, options.decimal);
    return Table(std::move(sheet));
  });
}

}  // namespace tapegrad
