#include "io/src/csv/layout.hpp"

#include <algorithm>
#include <charconv>
#include <functional>
#include <map>
#include <span>

#include "io/src/csv/cells.hpp"
#include "io/src/csv/rows.hpp"
#include "io/src/file_errors.hpp"

namespace tapegrad::detail {
namespace {

using Rows = std::span<const CsvRow>;

struct Sample {
  char delimiter = ',';
  std::vector<CsvRow> rows = {};
  std::string problem = {};  ///< why it stopped early
};

Sample take_sample(std::string_view contents, char delimiter, std::int64_t first_line) {
  constexpr std::size_t most_rows = 100;
  Sample sample{.delimiter = delimiter};
  RowReader reader(contents, delimiter);
  reader.skip_to(first_line);
  try {
    std::size_t cells = 0;
    for (CsvRow row; sample.rows.size() < most_rows && cells <= 4 * max_csv_columns && reader.next(row);) {
      if (row.filled() == 0) continue;
      cells += row.cells.size();
      sample.rows.push_back(row);
    }
  } catch (const Error& error) {
    sample.problem = error.what();  // the delimiter may be the wrong one; if not, the full read meets this again
  }
  return sample;
}

struct Mode {
  std::size_t value = 0;
  std::size_t count = 0;
};

/// The commonest value of `measure`, and the largest of them in a tie.
Mode commonest(Rows rows, const auto& measure) {
  std::map<std::size_t, std::size_t> counts;
  for (const CsvRow& row : rows) ++counts[std::invoke(measure, row)];
  Mode mode;
  for (const auto& [value, count] : counts) {
    if (count >= mode.count) mode = {value, count};
  }
  return mode;
}

Mode usual_cells(Rows rows) {
  return commonest(rows, [](const CsvRow& row) { return row.cells.size(); });
}

/// The delimiter that splits the most rows alike. A comma loses ties, since it may be a decimal mark.
Sample best_sample(std::string_view contents, std::int64_t first_line) {
  const auto score = [](const Sample& sample) {
    const Mode mode = usual_cells(sample.rows);
    return mode.value > 1 ? mode.count : 0;
  };
  Sample best = take_sample(contents, ',', first_line);
  for (const char delimiter : {'|', ';', '\t'}) {
    Sample sample = take_sample(contents, delimiter, first_line);
    if (score(sample) >= std::max<std::size_t>(score(best), 1)) best = std::move(sample);
  }
  return best;
}

/// How the first of some rows compares with those below it, in numbers of columns.
struct FirstRow {
  std::size_t numbers = 0;
  std::size_t texts_above_numbers = 0;
  std::size_t texts_seen_again = 0;

  FirstRow(Rows rows, const std::vector<std::string>& missing) {
    for (std::size_t column = 0; column < rows[0].cells.size(); ++column) {
      const std::string& top = rows[0].cells[column];
      if (is_one_of(top, missing)) continue;
      if (looks_numeric(top)) {
        ++numbers;
        continue;
      }
      std::int64_t balance = 0;
      bool again = false;
      for (const CsvRow& row : rows.subspan(1)) {
        if (column >= row.cells.size() || is_one_of(row.cells[column], missing)) continue;
        balance += looks_numeric(row.cells[column]) ? 1 : -1;
        again = again || row.cells[column] == top;
      }
      texts_above_numbers += balance > 0 ? 1 : 0;
      texts_seen_again += again ? 1 : 0;
    }
  }

  bool is_clearly_header() const { return texts_above_numbers > numbers; }
};

/// Whether the row's numbers count up as names do: 0, 1, 2 from pandas, or years.
bool counts_up(const CsvRow& row) {
  std::vector<int> numbers;
  for (const std::string& cell : row.cells) {
    if (!looks_numeric(cell)) continue;
    int value = 0;
    if (std::from_chars(cell.data(), cell.data() + cell.size(), value).ptr != cell.data() + cell.size()) return false;
    if (!numbers.empty() && value != std::int64_t{numbers.back()} + 1) return false;
    numbers.push_back(value);
  }
  return (numbers.size() >= 3 && numbers[0] == 0) || (numbers.size() >= 2 && numbers[0] >= 1900 && numbers[0] < 2100);
}

bool has_header(Rows rows, const std::vector<std::string>& missing) {
  const FirstRow first(rows, missing);
  if (first.is_clearly_header()) return true;
  if (first.numbers == 0) return 2 * first.texts_seen_again <= rows[0].filled();
  if (first.texts_above_numbers == 0 && (rows.size() == 1 || !counts_up(rows[0]))) return false;
  refuse("line ", rows[0].line, " could be a header or data; set the option `header`");
}

/// The rows above the table. A row of data must never pass for one, so they are single texts or above a clear header.
std::size_t title_rows(Rows rows, const std::vector<std::string>& missing) {
  const std::size_t cells = usual_cells(rows).value;
  const std::size_t reach = commonest(rows, &CsvRow::reach).value;
  const std::size_t filled = commonest(rows, &CsvRow::filled).value;
  const auto spans_table = [&](const CsvRow& row) {
    return row.reach() == reach || (row.cells.size() == cells && (row.reach() > reach || 2 * row.filled() > filled));
  };
  const auto top = static_cast<std::size_t>(std::ranges::find_if(rows, spans_table) - rows.begin());
  if (FirstRow(rows.subspan(top), missing).is_clearly_header()) return top;
  // A title that a spreadsheet padded may fill much of its row, but only the header fills all of it.
  const auto full = std::ranges::find_if(rows, [&](const CsvRow& row) { return row.filled() >= filled; });
  const auto below = static_cast<std::size_t>(full - rows.begin());
  if (const FirstRow first(rows.subspan(below), missing); first.numbers == 0 && first.is_clearly_header()) return below;
  const auto is_title = [](const CsvRow& row) {
    return row.filled() == 1 && !looks_numeric(row.cells[row.reach() - 1]);
  };
  return static_cast<std::size_t>(std::ranges::find_if_not(rows.first(top), is_title) - rows.begin());
}

/// Whether each row is also one number with a decimal comma.
bool may_be_decimal_commas(Rows rows) {
  return std::ranges::all_of(rows, [](const CsvRow& row) {
    return row.cells.size() <= 2 && plain_number(row.cells[0] + (row.cells.size() == 2 ? ',' + row.cells[1] : ""), ',');
  });
}

/// Whether spaces split all rows alike into cells with numbers among them, where "1 200" could be one number too.
bool may_be_spaced(std::string_view contents, std::int64_t first_line) {
  const Sample sample = take_sample(contents, ' ', first_line);
  const Mode mode = usual_cells(sample.rows);
  const auto has_number = [](const CsvRow& row) { return std::ranges::any_of(row.cells, looks_numeric); };
  const auto with_numbers = static_cast<std::size_t>(std::ranges::count_if(sample.rows, has_number));
  return mode.value > 1 && mode.count == sample.rows.size() && 2 * with_numbers >= mode.count;
}

}  // namespace

CsvLayout find_layout(std::string_view contents, const CsvOptions& options) {
  const std::int64_t first_line = std::min<std::int64_t>(options.skip_lines.value_or(0), std::ssize(contents)) + 1;
  const Sample sample =
      options.delimiter ? take_sample(contents, *options.delimiter, first_line) : best_sample(contents, first_line);
  if (sample.rows.empty()) refuse(sample.problem.empty() ? "it has no rows" : sample.problem);

  const std::size_t titles = options.skip_lines ? 0 : title_rows(sample.rows, options.missing);
  const Rows table = Rows(sample.rows).subspan(titles);
  if (!options.delimiter && sample.delimiter == ',' && (titles > 0 || options.decimal == ',') &&
      may_be_decimal_commas(table) && usual_cells(table).value == 2) {
    refuse("line ", table[0].line, " could be two columns, or one with a decimal comma; ",
           "set the option `delimiter` to ',' for two or to ';' for one");
  }
  if (!options.delimiter && usual_cells(table).value == 1 && may_be_spaced(contents, table[0].line)) {
    refuse("line ", table[0].line, " could be one column, or several with spaces between them; ",
           "set the option `delimiter` to ' ' for several or to ';' for one");
  }
  return {.delimiter = sample.delimiter,
          .first_line = table[0].line,
          .header = options.header ? *options.header : has_header(table, options.missing),
          .usual_cells = usual_cells(table).value};
}

}  // namespace tapegrad::detail
