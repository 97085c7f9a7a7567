// Any environment gives settings within their ranges, and messages of one line.
#include <sstream>

#include "settings/reading.h"
#include "tests/fuzz/require.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace spark;
  Environment environment;
  std::istringstream stream(std::string(data, data + size));
  for (std::string variable; std::getline(stream, variable, '\0');) environment.push_back(variable);

  const Reading reading = readSettings(environment);
  for (const auto* warnings : {&reading.errors, &reading.warnings, &reading.ignored})
    for (const Warning& warning : *warnings) requireOneLine(warning.text());
  const Settings& settings = reading.settings;
  require(settings.qpsPerHalf >= 1 && settings.qpsPerHalf <= kMaxQpsPerHalf);
  require(settings.channels >= 0 && settings.recoveryTimeout >= 0s);
  require(settings.trafficClass.value_or(0) <= 255 && settings.serviceLevel.value_or(0) <= 15);
  require(settings.ackTimeout >= 0 && settings.ackTimeout <= 31 && settings.retryCount >= 0 &&
          settings.retryCount <= 7);
  return 0;
}
