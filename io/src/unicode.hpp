#pragma once

#include <string>
#include <string_view>

namespace tapegrad::detail {

struct Decoded {
  std::string text;  ///< in UTF-8, as far as the bytes were valid
  bool complete = false;
};

/// Throws if the encoding is unknown.
Decoded decode(std::string_view bytes, const std::string& encoding);

bool is_utf8(std::string_view bytes);

/// Whether two UTF-8 texts differ in letter case at most, whatever the program's locale.
bool same_letters(std::string_view a, std::string_view b);

}  // namespace tapegrad::detail
