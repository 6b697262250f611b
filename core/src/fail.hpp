#pragma once

#include <tapegrad/core/error.hpp>

#include <locale>
#include <sstream>
#include <string>

namespace tapegrad::detail {

/// The parts, printed one after another, whatever the locale.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return out.str();
}

/// Throws an Error that reads "who: parts".
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view who, const Parts&... parts) {
  throw Error(text(who, ": ", parts...));
}

}  // namespace tapegrad::detail
