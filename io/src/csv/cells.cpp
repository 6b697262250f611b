#include "io/src/csv/cells.hpp"

#include <algorithm>

#include "io/src/csv/rows.hpp"

namespace tapegrad::detail {
namespace {

bool same_ascii(std::string_view a, std::string_view b) {
  const auto lower = [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; };
  return std::ranges::equal(a, b, {}, lower, lower);
}

/// Moves the parts of a number from a cell to its plain spelling.
struct Scanner {
  std::string_view rest;
  std::string plain = {};

  bool take(std::string_view token, std::string_view spelling = "") {
    if (!rest.starts_with(token)) return false;
    rest.remove_prefix(token.size());
    plain += spelling;
    return true;
  }

  bool sign() { return take("-", "-") || take("\u2212", "-") || take("+"); }

  std::size_t digits() {
    std::size_t count = 0;
    while (count < rest.size() && rest[count] >= '0' && rest[count] <= '9') ++count;
    plain += rest.substr(0, count);
    rest.remove_prefix(count);
    return count;
  }

  /// Takes groups of three digits, each after the same separator. Returns false on a group of another length.
  bool thousands(char mark) {
    for (const std::string_view separator : {mark == '.' ? "," : ".", " ", "'", "\u00A0", "\u202F", "\u2019"}) {
      if (!rest.starts_with(separator)) continue;
      while (take(separator)) {
        if (digits() != 3) return false;
      }
      break;
    }
    return true;
  }
};

}  // namespace

bool is_one_of(std::string_view cell, const std::vector<std::string>& words) {
  return std::ranges::any_of(words, [&](const std::string& word) { return same_ascii(cell, word); });
}

std::optional<std::string> plain_number(std::string_view cell, char mark) {
  Scanner scanner{.rest = cell};
  scanner.sign();
  for (const std::string_view word : {"inf", "infinity", "nan"}) {
    if (same_ascii(scanner.rest, word)) return scanner.plain.append(word);
  }
  const bool leading_zero = scanner.rest.starts_with('0');
  std::size_t digits = scanner.digits();
  if (digits >= 1 && digits <= 3 && !leading_zero && !scanner.thousands(mark)) return std::nullopt;
  if (scanner.take({&mark, 1}, ".")) digits += scanner.digits();
  if (digits == 0) return std::nullopt;
  if (scanner.take("e", "e") || scanner.take("E", "e")) {
    scanner.sign();
    if (scanner.digits() == 0) return std::nullopt;
  }
  if (!scanner.rest.empty()) return std::nullopt;
  return std::move(scanner.plain);
}

bool looks_numeric(std::string_view cell) {
  for (const std::string_view sign : {"(", ")", "-", "%", "$", "\u20AC", "\u00A3", "\u00A5"}) {
    if (cell.starts_with(sign)) cell = trimmed(cell.substr(sign.size()));
    if (cell.ends_with(sign)) cell = trimmed(cell.substr(0, cell.size() - sign.size()));
  }
  return plain_number(cell, '.') || plain_number(cell, ',');
}

}  // namespace tapegrad::detail
