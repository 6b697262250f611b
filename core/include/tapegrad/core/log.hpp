#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace tapegrad {

/// How much a message matters.
enum class LogLevel : std::uint8_t { Debug, Info, Warning, Error, Off };

/// Drops messages below `level`. It starts as the environment variable `TAPEGRAD_LOG` says
/// (debug, info, warning, error or off), or else as `Warning`.
void set_log_level(LogLevel level);

/// Sends the messages to `handler` instead of stderr. An empty function restores stderr.
void set_log_handler(std::function<void(LogLevel, std::string_view)> handler);

}  // namespace tapegrad
