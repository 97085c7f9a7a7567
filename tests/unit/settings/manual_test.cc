#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "settings/table.h"

namespace spark {
namespace {

std::string markdownTable(bool ours) {
  std::string text = "| Variable | Default | Allowed | Meaning |\n|---|---|---|---|\n";
  for (const Setting& setting : settingsTable()) {
    if (setting.isOurs() != ours) continue;
    const std::string value = setting.defaultValue();
    text += "| `" + setting.name + "` | " + (value.empty() ? "unset" : "`" + value + "`") + " | " +
            setting.type.allowed + " | " + setting.help + " |\n";
  }
  return text;
}

std::string withTable(std::string manual, const std::string& label, const std::string& table) {
  const std::string opening = "<!-- generated: " + label + " -->\n";
  const size_t start = manual.find(opening);
  const size_t end = manual.find("<!-- end -->", start);
  if (end == manual.npos) throw std::runtime_error("the manual has lost the markers of its table of " + label);
  return manual.replace(start, end - start, opening + table + "\n");
}

TEST(SettingsManual, IsCurrent) {
  const std::string thisFile = __FILE__;
  const std::string path = thisFile.substr(0, thisFile.rfind("tests/unit/")) + "docs/settings.md";
  std::stringstream manual;
  manual << std::ifstream(path).rdbuf();

  const std::string current =
      withTable(withTable(manual.str(), "ours", markdownTable(true)), "NCCL's", markdownTable(false));
  if (std::getenv("SPARK_UPDATE_DOCS")) std::ofstream(path) << current;
  EXPECT_EQ(manual.str(), current) << "run this test with SPARK_UPDATE_DOCS=1 to rewrite " << path;
}

}  // namespace
}  // namespace spark
