// What the contract tests share. Their bodies run in the ranks' processes, where GoogleTest's checks work as usual.
#pragma once

#include <gtest/gtest.h>

#include "tests/contract/job.h"

namespace spark::contract {

using Lines = std::vector<std::string>;
using nccl::Result;

inline constexpr const char* kHalfA = "rocep1s0f0";
inline constexpr const char* kHalfB = "roceP2p1s0f0";

// Also fails if a rank leaves a line on stderr that it has not taken, or breaks the rules of verbs.
void run(const Job& job, const std::function<void(Rank&)>& body);

class EveryVersion : public testing::TestWithParam<int> {
 protected:
  static void runRanks(int ranks, const std::function<void(Rank&)>& body) {
    run({.ranks = ranks, .version = GetParam()}, body);
  }
};

Result resultOf(const std::function<void()>& call);

testing::AssertionResult isOneLineWith(const Lines& lines, const Lines& phrases);
// Waits for it, since the plugin's own thread may be the one to speak.
testing::AssertionResult saysOneLineWith(Rank& rank, const Lines& phrases);
Lines linesWith(const Lines& lines, const std::string& phrase);

uint64_t bytesSentOn(const Rank& rank, const std::string& half);

// Notes this process's threads, descriptors and verbs objects.
class Holdings {
 public:
  explicit Holdings(const Rank& rank);
  testing::AssertionResult areBackToWhatTheyWere() const;

 private:
  std::string count() const;

  const Rank& rank_;
  std::string before_;
};

}  // namespace spark::contract
