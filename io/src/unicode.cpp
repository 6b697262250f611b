#include "io/src/unicode.hpp"

#include <iconv.h>

#include <array>
#include <cerrno>
#include <clocale>
#include <cwchar>
#include <memory>

#include "io/src/file_errors.hpp"

namespace tapegrad::detail {
namespace {

/// Appends to `converted` until the bytes end, and then returns true, or until one is not valid.
template <class Letter>
bool convert_text(std::string_view bytes, const char* from, const char* to, std::basic_string<Letter>& converted) {
  iconv_t opened = iconv_open(to, from);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) refuse("the encoding ", excerpt(from), " is not known");
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  char* next = const_cast<char*>(bytes.data());  // iconv only reads it
  std::array<Letter, 16384> block;
  for (std::size_t left = bytes.size(); left > 0;) {
    char* out = reinterpret_cast<char*>(block.data());
    std::size_t room = sizeof block;
    const bool stuck = iconv(opened, &next, &left, &out, &room) == SIZE_MAX && errno != E2BIG;
    converted.append(block.data(), block.size() - (room / sizeof(Letter)));
    if (stuck) return false;
  }
  return true;
}

}  // namespace

Decoded decode(std::string_view bytes, const std::string& encoding) {
  Decoded decoded;
  decoded.text.reserve(bytes.size());
  decoded.complete = convert_text(bytes, encoding.c_str(), "UTF-8", decoded.text);
  return decoded;
}

bool is_utf8(std::string_view bytes) { return decode(bytes, "UTF-8").complete; }

bool same_letters(std::string_view a, std::string_view b) {
  static auto* const unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (unicode == nullptr) refuse("names cannot be compared without the system's C.UTF-8 locale");
  std::wstring wide_a;
  std::wstring wide_b;
  return convert_text(a, "UTF-8", "WCHAR_T", wide_a) && convert_text(b, "UTF-8", "WCHAR_T", wide_b) &&
         wcscasecmp_l(wide_a.c_str(), wide_b.c_str(), unicode) == 0;
}

}  // namespace tapegrad::detail
