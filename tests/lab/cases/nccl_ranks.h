// The fixture of the cases that run real NCCL: one nccl-rank in each guest.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "tests/lab/cases/lab_test.h"

namespace spark::lab {

inline constexpr Seconds kJobPatience = 4 * kPatience;

class NcclRanks : public LabTest {
 protected:
  void SetUp() override;
  void TearDown() override;

  // The arguments are options and steps of nccl-rank. These ranks take the place of any earlier ones.
  void start(const std::vector<std::string>& arguments);
  // The shell command that runs a rank's words with its variables, and gives it the plugin.
  virtual std::string launcher(Environment environment, const std::vector<std::string>& words) const;

  const std::string& ncclFolder() const { return folder_; }
  const std::vector<Job>& ranks() const { return ranks_; }
  void signalRank(int rank, int signal) { ranks_.at(rank).signal(signal); }
  std::array<uint64_t, kNics> sentBy(int rank) const;
  std::string alerts() const;

  void expectPass() const;
  void expectEvenHalves() const;

 private:
  std::string folder_;
  std::vector<Job> ranks_;
  std::vector<Counters> before_;
};

}  // namespace spark::lab
