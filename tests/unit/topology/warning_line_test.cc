#include "topology/warning_line.h"

#include <gtest/gtest.h>

#include "topology/cause.h"

namespace spark {
namespace {

TEST(WarningLine, SaysWhatIsWrongThenTheFixThenTheId) {
  EXPECT_EQ(lineOf({Cause::kHalfDown, "eth0 is down", "bring it up"}), "eth0 is down. Fix: bring it up. [half-down]");
  EXPECT_EQ(lineOf({Cause::kPathRestored, "it has recovered", kNoFix}), "it has recovered. [path-restored]");
}

TEST(WarningLine, KeepsTheFixAndTheIdAtEveryLimit) {
  const Warning warning(Cause::kNoPath, std::string(300, 'x'), "plug it in");
  for (size_t limit = 60; limit < 400; limit++) {
    const std::string line = lineOf(warning, limit);
    EXPECT_EQ(line.size(), std::min(limit, lineOf(warning).size()));
    EXPECT_TRUE(line.starts_with("xxx") && line.ends_with(". Fix: plug it in. [no-path]")) << line;
  }
}

TEST(WarningLine, AnEndlessFixLeavesRoomForTheProblemAndTheId) {
  const std::string line = lineOf({Cause::kNoPath, "it is broken", std::string(10000, 'x')});
  EXPECT_EQ(line.size(), kLongestWarning);
  EXPECT_TRUE(line.starts_with("it is broken. Fix: xxx") && line.ends_with("x... [no-path]")) << line;
}

TEST(WarningLine, ComesFromAPeerWithItsCauseAndItsFix) {
  for (const CauseFacts& facts : allCauses()) {
    for (const char* fix : {"do this. Or that", kNoFix}) {
      const Warning warning(facts.cause, "it is broken. Badly", fix);
      EXPECT_EQ(parseWarning(lineOf(warning), Cause::kPeerFailed), warning) << facts.id;
    }
  }
}

TEST(WarningLine, FromAnotherBuildIsKeptWhole) {
  for (const char* line : {"", "no id", "an id from the future. [unheard-of]"})
    EXPECT_EQ(parseWarning(line, Cause::kPeerFailed), Warning(Cause::kPeerFailed, line, kNoFix));
}

}  // namespace
}  // namespace spark
