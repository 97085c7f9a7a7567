// Where a command's output goes, and in what form.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <ostream>
#include <string>
#include <vector>

namespace spark::inline tools {

using Json = nlohmann::ordered_json;

enum class Colour : uint8_t { kPlain, kBold, kGood, kAdvice, kBad };

struct Console {
  std::ostream& out;
  std::ostream& err;
  bool json = false;
  bool outIsTerminal = false;
  bool errIsTerminal = false;
  bool colour = false;  // on `out`

  // Makes the text printable too.
  std::string paint(Colour with, const std::string& text) const;
  // As ASCII, so that it is safe on a terminal. `indent` -1 gives one line.
  void print(const Json& document, int indent = 2) const;
  // Left-aligned columns. Cells must be printable already, and may be painted.
  void printTable(const std::vector<std::vector<std::string>>& rows, const std::string& indent = "") const;
};

// Standard output and error. There is colour only on a terminal, and not under NO_COLOR or TERM=dumb.
Console standardConsole();

// Breaks each longer line at a space, and indents its rest. The text may be painted.
std::string wrapped(const std::string& text, size_t width = 80);

// As one word for a POSIX shell; unchanged if it needs no quoting.
std::string shellWord(const std::string& text);

}  // namespace spark::inline tools
