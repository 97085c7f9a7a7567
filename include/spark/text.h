// Small helpers for building messages.
#pragma once

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace spark {

__attribute__((format(printf, 1, 2))) inline std::string format(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  const int length = std::vsnprintf(nullptr, 0, pattern, arguments);
  va_end(arguments);
  std::string text(length > 0 ? static_cast<size_t>(length) : 0, '\0');
  va_start(arguments, pattern);
  std::vsnprintf(text.data(), text.size() + 1, pattern, arguments);
  va_end(arguments);
  return text;
}

// Keeps text from users and peers from breaking a line or steering a terminal.
inline std::string printable(std::string_view text) {
  std::string result(text);
  for (char& letter : result)
    if (letter < ' ' || letter > '~') letter = '?';
  return result;
}

inline std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (const std::string& part : parts) {
    if (&part != parts.data()) result += separator;
    result += part;
  }
  return result;
}

inline std::string errorText(int errorNumber) {
  std::array<char, 128> room{};
  return strerror_r(errorNumber, room.data(), room.size());
}

}  // namespace spark
