// The contents of a checked message: each word differs with the run, the message and its place in the message.
#pragma once

#include <cstdint>
#include <span>

#include "tools/cluster/protocol.h"

namespace spark::cluster {

class Pattern {
 public:
  Pattern(uint64_t seed, uint64_t message) : base_((seed * kOdd + message + 1) * kOdd) {}

  // A message's first word travels in its first stripe and its last word in the other.
  void fill(std::span<uint64_t> words, Run::Check check) const {
    for (size_t at = 0; at < words.size(); at += step(words.size(), check)) words[at] = word(at);
  }

  bool matches(std::span<const uint64_t> words, Run::Check check) const {
    uint64_t difference = 0;
    for (size_t at = 0; at < words.size(); at += step(words.size(), check)) difference |= words[at] ^ word(at);
    return difference == 0;
  }

 private:
  static constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  static constexpr uint64_t kOtherOdd = 0xd1b54a32d192ed03;

  static size_t step(size_t words, Run::Check check) { return check == Run::Check::kEnds && words > 1 ? words - 1 : 1; }
  uint64_t word(size_t at) const { return base_ + at * kOtherOdd; }

  uint64_t base_;
};

}  // namespace spark::cluster
