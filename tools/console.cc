#include "tools/console.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "spark/text.h"

namespace spark::inline tools {
namespace {

// Without the sequences that `paint` adds.
size_t visibleWidth(const std::string& cell) {
  size_t width = 0;
  for (size_t at = 0; at < cell.size(); at++) {
    if (cell[at] != '\033') {
      width++;
    } else {
      at = std::min(cell.find('m', at), cell.size());
    }
  }
  return width;
}

std::string_view variableOrEmpty(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::string Console::paint(Colour with, const std::string& text) const {
  static constexpr std::array kCodes{"", "1", "32", "33", "1;31"};
  if (!colour || with == Colour::kPlain) return printable(text);
  return format("\033[%sm%s\033[0m", kCodes.at(static_cast<size_t>(with)), printable(text).c_str());
}

void Console::print(const Json& document, int indent) const {
  out << document.dump(indent, ' ', true, Json::error_handler_t::replace) << '\n' << std::flush;
}

void Console::printTable(const std::vector<std::vector<std::string>>& rows, const std::string& indent) const {
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); column++)
      widths[column] = std::max(widths[column], visibleWidth(row[column]));
  }
  for (const std::vector<std::string>& row : rows) {
    std::string line = indent;
    for (size_t column = 0; column < row.size(); column++)
      line += row[column] + std::string(widths[column] - visibleWidth(row[column]) + 2, ' ');
    line.erase(line.find_last_not_of(' ') + 1);
    out << line << '\n';
  }
}

Console standardConsole() {
  const bool terminal = isatty(STDOUT_FILENO) == 1;
  return {.out = std::cout,
          .err = std::cerr,
          .outIsTerminal = terminal,
          .errIsTerminal = isatty(STDERR_FILENO) == 1,
          .colour = terminal && variableOrEmpty("NO_COLOR").empty() && variableOrEmpty("TERM") != "dumb"};
}

std::string wrapped(const std::string& text, size_t width) {
  std::string result;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line); result += line + '\n') {
    const std::string indent(std::min(line.find_first_not_of(' '), width / 4) + 2, ' ');
    while (visibleWidth(line) > width) {
      size_t end = width;
      while (visibleWidth(line.substr(0, end + 1)) <= width) end++;
      if (const size_t space = line.rfind(' ', end); space != std::string::npos && space > indent.size()) end = space;
      result += line.substr(0, line.find_last_not_of(' ', end - 1) + 1) + '\n';
      line.replace(0, std::min(line.find_first_not_of(' ', end), line.size()), indent);
    }
  }
  return result;
}

std::string shellWord(const std::string& text) {
  const auto plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("%+,-./:=@_").find(letter) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), plain)) return text;
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return word + "'";
}

}  // namespace spark::inline tools
