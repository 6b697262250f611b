// The command line and the error handling that all the examples share. CLI11 is slow to compile, so only
// program.cpp includes it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace example {

/// An option such as "--epochs", or a positional argument if the name has no dashes. The variable holds its default.
/// An int64_t or a double must be positive, a uint64_t may be 0 too, and a bool is a switch.
/// An option for a list takes one item, and may be repeated.
struct Flag {
  std::string name;
  std::variant<bool*, std::int64_t*, std::uint64_t*, double*, std::string*, std::filesystem::path*,
               std::vector<std::string>*, std::optional<bool>*, std::optional<char>*, std::optional<std::int64_t>*>
      variable;
  std::string help;
};

/// Reads the flags and --threads, calls `body` and returns the exit status. An exception becomes a message on stderr.
int run(int argc, char** argv, const std::string& description, const std::vector<Flag>& flags,
        const std::function<void()>& body);

/// Replaces a file in one step, and says so on stderr.
void write_file(const std::filesystem::path& path, const std::string& contents);

}  // namespace example
