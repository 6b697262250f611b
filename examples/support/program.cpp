#include "examples/support/program.hpp"

#include <tapegrad/core/runtime.hpp>

#include <CLI/CLI.hpp>

#include <cmath>
#include <exception>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <type_traits>

namespace example {
namespace {

CLI::Validator finite_number(bool zero_too) {
  const auto check = [zero_too](const std::string& text) -> std::string {
    double value = 0;
    const bool fits =
        CLI::detail::lexical_cast(text, value) && std::isfinite(value) && (zero_too ? value >= 0 : value > 0);
    return fits ? "" : text + (zero_too ? " is not a number from 0 up" : " is not a positive number");
  };
  return {check, ""};
}

template <class T>
void add(CLI::App& app, const Flag& flag, T& variable) {
  if constexpr (std::is_same_v<T, bool>) {
    app.add_flag(flag.name, variable, flag.help);
  } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
    const auto assign = [&variable](const std::string& text) { variable = text; };
    app.add_option_function<std::string>(flag.name, assign, flag.help)
        ->type_name("PATH")
        ->default_str(variable.string());
  } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    // A greedy option would swallow the file name behind it.
    app.add_option(flag.name, variable, flag.help)->allow_extra_args(!flag.name.starts_with('-'));
  } else if constexpr (requires { variable.has_value(); }) {
    using Value = typename T::value_type;
    app.add_option_function<Value>(flag.name, [&variable](const Value& value) { variable = value; }, flag.help);
  } else {
    CLI::Option* option = app.add_option(flag.name, variable, flag.help)->capture_default_str();
    if constexpr (std::is_arithmetic_v<T>) option->check(finite_number(std::is_unsigned_v<T>));
  }
}

}  // namespace

int run(int argc, char** argv, const std::string& description, const std::vector<Flag>& flags,
        const std::function<void()>& body) {
  CLI::App app(description);
  try {
    for (const Flag& flag : flags) std::visit([&](auto* variable) { add(app, flag, *variable); }, flag.variable);
    int threads = tapegrad::num_threads();
    add(app, {.name = "--threads", .variable = {}, .help = "The most threads to use"}, threads);
    app.parse(argc, argv);
    tapegrad::set_num_threads(threads);
    body();
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  } catch (const std::exception& error) {
    std::cerr << std::string("error: ") + error.what() + '\n';
    return 1;
  }
}

void write_file(const std::filesystem::path& path, const std::string& contents) {
  if (exists(path) && !is_regular_file(path)) throw std::runtime_error(path.string() + " is not a plain file");
  const std::filesystem::path partial = path.string() + ".partial";
  std::ofstream file(partial, std::ios::binary);
  file << contents;
  file.close();
  if (!file) {
    std::filesystem::remove(partial);
    throw std::runtime_error(path.string() + " cannot be written");
  }
  std::filesystem::rename(partial, path);
  std::cerr << "wrote " << path.string() << '\n';
}

}  // namespace example
