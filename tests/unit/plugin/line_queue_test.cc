#include "plugin/line_queue.h"

#include <gtest/gtest.h>

#include <future>
#include <vector>

namespace spark {
namespace {

TEST(LineQueue, WhileNothingCanBeWrittenNobodyWaitsForLongAndTheLastLinesAreKept) {
  std::promise<void> blocked, unblock;
  std::vector<std::string> written;
  constexpr size_t kLines = LineQueue::kMostWaiting + 10;
  {
    LineQueue queue(
        [&](const LineQueue::Line& line) {
          const auto* alert = std::get_if<LineQueue::Alert>(&line.content);
          written.push_back(alert ? alert->warning.problem : std::get<std::string>(line.content));
          if (written.size() > 1) return;
          blocked.set_value();
          unblock.get_future().wait();
        },
        [] { return false; });
    queue.push("first");
    blocked.get_future().wait();
    for (size_t line = 1; line <= kLines; line++) queue.push(std::to_string(line));
    // Were each of these to wait, the test would run out of time.
    for (int error = 0; error < 1000; error++) queue.flush();
    unblock.set_value();
  }
  ASSERT_EQ(written.size(), LineQueue::kMostWaiting + 2);
  EXPECT_TRUE(written[1].starts_with("10 lines were left out")) << written[1];
  EXPECT_EQ(written[2], "11");
  EXPECT_EQ(written.back(), std::to_string(kLines));
}

}  // namespace
}  // namespace spark
