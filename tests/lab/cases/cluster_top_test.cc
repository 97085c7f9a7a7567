// `spark-net top HOST...` beside a real job, through a real sshd.
#include <signal.h>

#include "tests/lab/cases/nccl_ranks.h"
#include "tests/lab/rig/logins.h"

namespace spark::lab {
namespace {

using ClusterTop = NcclRanks;

TEST_F(ClusterTop, NamesTheHostOfAStoppedRank) {
  build("RingOf4");
  const Logins logins(lab(), {{"LC_ALL", "C"}});
  guest(0).run("rm -f /run/enough");
  start({"--nap", "--timeout", "900", "--until-file", "/run/enough", "create", "repeat=64K", "destroy"});
  ASSERT_TRUE(eventually([&] { return mentions(ranks()[0].transcript().output, "progress round="); }, kJobPatience));
  const auto top = [] {
    const std::string command =
        shellCommand({}, {SPARK_NET_COMMAND, "top", "spark1", "spark2", "spark3", "--timeout", "90"});
    const Transcript transcript = guest(0).start(Logins::asUser(command)).wait(kJobPatience);
    if (full()) std::printf("%s\n", transcript.text().c_str());
    return transcript;
  };

  signalRank(2, SIGSTOP);
  const Transcript hung = top();
  EXPECT_TRUE(mentions(hung.output, "The job is waiting for spark2 ("));
  EXPECT_EQ(hung.output.find("waiting for"), hung.output.rfind("waiting for"));
  EXPECT_EQ(hung.status, 1);
  signalRank(2, SIGCONT);
  guest(0).run("touch /run/enough");
  expectPass();
}

}  // namespace
}  // namespace spark::lab
