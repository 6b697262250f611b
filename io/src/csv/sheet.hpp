#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tapegrad::detail {

/// What a Table holds.
struct Sheet {
  struct Column {
    std::string letters;            ///< all its cells, one after another
    std::vector<std::size_t> ends;  ///< where each stops
    std::size_t place = 0;          ///< among the file's columns, from 1
    bool is_text = false;
    char mark = '.';           ///< the decimal mark
    bool mark_is_sure = true;  ///< if not, a cell such as 1,234 cannot be read

    std::string_view cell(std::size_t row) const {
      const std::size_t begin = row == 0 ? 0 : ends[row - 1];
      return std::string_view(letters).substr(begin, ends[row] - begin);
    }
  };

  std::string file;
  bool header = false;
  std::vector<std::string> names;
  std::vector<Column> columns;
  std::vector<std::int64_t> lines;  ///< where each row starts
  std::vector<std::string> missing;
};

}  // namespace tapegrad::detail
