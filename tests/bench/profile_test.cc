// Which of the system calls in a callgrind profile count as the transport's.
#include "tests/bench/run/profile.h"

#include <gtest/gtest.h>

#include "tests/support/temporary_folder.h"

namespace spark::bench {
namespace {

// One call into the transport, below which one system call was seen, and then the transport's own calls.
double systemCallsWith(const std::string& calls) {
  const support::TemporaryFolder folder;
  const std::string entry =
      "ob=rank\ncob=libnccl-net-spark.so\ncfn=test\ncalls=1 0\n0 100 1\nob=libnccl-net-spark.so\n";
  return readProfile(folder.write("profile", entry + calls)).systemCalls;
}

TEST(Profile, CountsASystemCallThatTheTransportMakes) {
  EXPECT_EQ(systemCallsWith("cob=libc.so.6\ncfn=write\ncalls=1 0\n0 10 1\n"), 1);
}

TEST(Profile, LeavesOutASystemCallOfTheProvider) {
  EXPECT_EQ(systemCallsWith("cob=libibverbs.so.1\ncfn=pollCq\ncalls=1 0\n0 10 1\n"), 0);
}

TEST(Profile, LeavesOutAnotherThreadsSystemCallThatIsChargedToTheTransport) {
  EXPECT_EQ(systemCallsWith("cfn=testRequest\ncalls=1 0\n0 10 1\n"), 0);
}

}  // namespace
}  // namespace spark::bench
