// The snapshot format, and the built command as a user runs it.
#include <nlohmann/json.hpp>
#include <numeric>

#include "spark/failure.h"
#include "spark/text.h"
#include "tests/tools/host/support.h"
#include "topology/files.h"

namespace spark::hosttest {
namespace {

std::string refusalOf(const std::string& text) {
  try {
    parseSnapshot(text, "a.json");
  } catch (const Failure& failure) {
    EXPECT_EQ(failure.kind(), Failure::Kind::kUsage);
    return failure.what();
  }
  return "";
}

std::string exampleWith(const std::string& from, const std::string& to) {
  std::string text = readText(examplePath());
  return text.replace(text.find(from), from.size(), to);
}

void expectAllOf(const Json& old, const Json& kept, const std::string& path) {
  if (!old.is_structured() || old.empty()) {
    EXPECT_EQ(old.dump(), kept.dump()) << path;
    return;
  }
  for (const auto& item : old.items())
    expectAllOf(item.value(), old.is_array() ? kept.at(std::stoul(item.key())) : kept.at(item.key()),
                path + "/" + item.key());
}

// format-1.json must never be edited: it stands for the files that users keep.
TEST(Snapshot, VersionOneIsReadWhole) { expectAllOf(Json::parse(readText(examplePath())), toJson(healthySpark()), ""); }

TEST(Snapshot, ABomCrlfAndUnknownFieldsChangeNothing) {
  std::string resaved = "\xef\xbb\xbf";
  for (const char letter : exampleWith("\"time\"", "\"added_later\": [{}], \"time\"") + "\n")
    resaved += letter == '\n' ? std::string("\r\n") : std::string(1, letter);
  EXPECT_EQ(snapshotText(parseSnapshot(resaved, "a.json")), snapshotText(loadSnapshot(examplePath())));
}

TEST(Snapshot, ACutAnywhereIsCalledACut) {
  const std::string text = readText(fixturePath("pcie-x2"));
  for (size_t length = 1; length < text.size(); ++length)
    for (const char* ending : {"", "\r\n"})
      ASSERT_TRUE(mentions(refusalOf(text.substr(0, length) + ending), {"a.json is cut off"})) << length;
}

TEST(Snapshot, EachOtherRefusalSaysWhy) {
  std::string littleEndian;
  for (const char letter : readText(examplePath())) littleEndian += {letter, '\0'};
  std::string wide = "{";
  for (int field = 0; field < 300; ++field) wide += format("\"%d\": 0,", field);
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {"\xef\xbb\xbf\r\n", "is empty"},
      {"\xff\xfe" + littleEndian, "UTF-16"},
      {littleEndian, "UTF-16"},
      {std::string(1, '\0') + littleEndian, "UTF-16"},
      {R"({"format": "spark-net snapshot", "format_version": 2, "host": 7})", "format 2, newer than the 1"},
      {std::string(kLargestSnapshotBytes + 1, ' '), "larger than 4 MiB"},
      {std::string(100000, '[') + std::string(100000, ']'), "nested more than 32"},
      {wide, "more than 256 fields"},
      {R"({"healthy": true})", "not a snapshot"},
      {"$ spark-net snapshot\n{}", "begins with {"},
      {exampleWith("\"host\"", "host"), "at line 3"},
      {exampleWith("\"halves\"", "\"halfs\""), "host must be an object with \"halves\""},
      {exampleWith("\"active\"", "\"asleep\""), "host.halves[0].state must be one of down, init, active"},
      {exampleWith("\"mtu\": 4096", "\"mtu\": -1"), "mtu must be a whole number from 0 to 4096"},
      {exampleWith("32.0", "1e99"), "pcie_gts must be a number"},
      {exampleWith("32.0", "1e999"), "too large"},
      {exampleWith("192.168.100.10", "192.168.100"), "gids[2].address must be an IP address"},
      {exampleWith("\"prefix\": 8", "\"prefix\": 33"), "from 0 to 32"},
      {exampleWith("\"0-4\"", "\"0-99999\""), "list of CPUs"},
  };
  for (const auto& [text, phrase] : cases) EXPECT_TRUE(mentions(refusalOf(text), {"a.json", phrase}));
}

TEST(Snapshot, WhateverIsWrittenCanBeRead) {
  Examination host = healthySpark();
  host.host.name = std::string(5000, '\xff');
  host.host.interfaces.resize(4200);
  for (size_t cpu = 0; cpu < CpuSet().size(); cpu += 2) host.cpus->nodes[0].cpus.set(cpu);
  EXPECT_EQ(refusalOf(snapshotText(host)), "");
}

std::string onFabric(const std::string& layout = "switch") {
  return "export LD_LIBRARY_PATH=" + shellWord(buildPath("fabric")) +
         " SPARK_FABRIC_DIR=$PWD SPARK_FABRIC_LAYOUT=" + layout +
         " NCCL_SOCKET_IFNAME=lo NCCL_CONF_FILE=$PWD/nccl.conf; ";
}

TEST(HostCommands, ExitStatusAndJson) {
  const Home home;
  const auto doctor = [&](const std::string& file) {
    return home.run("spark-net doctor --json --from " + shellWord(file));
  };
  EXPECT_EQ(doctor(examplePath()).status, 0);
  const Ending advice = doctor(fixturePath("mtu-1500"));
  EXPECT_EQ(advice.status, 0);
  EXPECT_TRUE(
      mentions(Json::parse(advice.output).dump(), {R"("healthy":true,"findings":[{"cause":"mtu-small","advice":true,)",
                                                   R"("steps":[{"host":"spark-1","command":"sudo ip link)"}));
  EXPECT_EQ(doctor(fixturePath("pcie-x2")).status, 1);
  EXPECT_EQ(doctor("absent.json").status, 2);
  EXPECT_EQ(doctor("/dev/zero").status, 2);
  EXPECT_TRUE(mentions(doctor(".").output, {"cannot read .: Is a directory"}));
  // With no ssh on the path.
  EXPECT_TRUE(mentions(home.run("PATH=${PATH%%:*} spark-net doctor peer --from a.json").output, {"not both"}));
}

TEST(HostCommands, ShowGivesTheSpeedToExpect) {
  const Home home;
  const Ending live = home.run(onFabric("two-cables") + "spark-net");
  EXPECT_EQ(live.status, 0);
  EXPECT_TRUE(mentions(live.output, {"Port 1: RoCE at 200 Gb/s, expect up to 24.5 GB/s", "roceP2p1s0f0", "32 GT/s x4",
                                     "192.168.101.", "do not add up"}));
  EXPECT_EQ(home.run(onFabric("ports-down") + "spark-net").status, 1);
  for (const auto& [fixture, speed] :
       {std::pair("mtu-1500", "23.15"), {"hca-list-of-one-half", "13.88"}, {"pcie-x2", "20.75"}})
    EXPECT_TRUE(mentions(home.run("spark-net show --json --from " + shellWord(fixturePath(fixture))).output,
                         {std::string("\"expected_gigabytes_per_second\": ") + speed}));
}

TEST(HostCommands, ASnapshotIsFindingAsItsHostAndHoldsNoSecret) {
  const Home home;
  home.write("nccl.conf", "HF_TOKEN=hush\nNCCL_TOKEN=hush\nNCCL_SPARK_KEY=hush\nNCCL_IB_HCA=rocep1s0f0\n");
  home.run(onFabric() +
           "export HF_TOKEN=hush NCCL_SECRET=hush NCCL_SPARK_TOKEN=hush NCCL_NET=IB; "
           "spark-net snapshot a.json; spark-net snapshot | spark-net doctor --from - > piped");
  EXPECT_TRUE(mentions(home.read("a.json"), {"NCCL_SPARK_TOKEN", "roceP2p1s0f0"}));
  EXPECT_EQ(home.read("a.json").find("hush"), std::string::npos);
  for (const std::string& text : {home.read("piped"), home.run("spark-net doctor --from a.json").output})
    EXPECT_TRUE(mentions(text, {"PROBLEM hca-list-omits-half", "PROBLEM plugin-bypassed", "advice setting-unknown"}));
}

TEST(HostCommands, AFailedSnapshotLosesNothing) {
  const Home home;
  home.write("notes.txt", "mine");
  EXPECT_EQ(home.run("spark-net snapshot notes.txt").status, 2);
  EXPECT_EQ(home.read("notes.txt"), "mine");

  const std::string old = readText(examplePath());
  home.write("a.json", old);
  const Ending full = home.run("trap '' XFSZ; ulimit -f 1; spark-net snapshot a.json");
  EXPECT_EQ(full.status, 1);
  EXPECT_TRUE(mentions(full.output, {"cannot write a.json"}));
  EXPECT_EQ(home.read("a.json"), old);
  EXPECT_EQ(listFolder(home.path()), (Texts{"a.json", "notes.txt"}));
  EXPECT_EQ(home.run("ln -s a.json link && spark-net snapshot link && test -L link").status, 0);
  EXPECT_NE(home.read("a.json"), old);
}

TEST(HostCommands, DoctorAsksTheLoaderForThePluginAndNccl) {
  const Home home;
  home.write("bad/libnccl-net-spark.so", "not a library");
  home.write("bad/libnccl.so.2", "NCCL version 2.30.4+cuda13.0");
  const auto doctor = [&](const std::string& variables) {
    return home.run(onFabric() + variables + " spark-net doctor").output;
  };
  EXPECT_TRUE(
      mentions(doctor("NCCL_NET_PLUGIN=spark LD_LIBRARY_PATH+=:" + shellWord(buildPath(""))), {"plugin, settings"}));
  EXPECT_TRUE(mentions(doctor("NCCL_NET_PLUGIN=spark LD_LIBRARY_PATH+=:$PWD/bad"),
                       {"PROBLEM plugin-unloadable", "file too short", "bad/libnccl.so.2 is NCCL 2.30.4"}));
  EXPECT_TRUE(mentions(doctor("NCCL_NET_PLUGIN=$PWD/libnccl-net-spark.so"), {"PROBLEM plugin-not-found"}));
}

// hwloc reads a made-up machine on which the CPU that the test is bound to is the slow one.
TEST(HostCommands, DoctorSeesItsOwnBindingThroughHwloc) {
  const Home home;
  const int slow = sched_getcpu();
  for (const auto& [cpu, capacity] : {std::pair(slow, 718), {slow + 1, 997}, {slow + 2, 1024}}) {
    const std::string folder = format("sys/devices/system/cpu/cpu%d/", cpu);
    std::string mask = format("%08x", 1U << cpu % 32);
    for (int word = 0; word < cpu / 32; ++word) mask += ",00000000";
    for (const char* name : {"core_cpus", "thread_siblings", "package_cpus", "core_siblings"})
      home.write(folder + "topology/" + name, mask + "\n");
    home.write(folder + "cpu_capacity", format("%d\n", capacity));
  }
  home.write("sys/devices/system/cpu/online", format("%d-%d\n", slow, slow + 2));
  home.write("proc/cpuinfo", "");
  const Ending ran =
      home.run(format("HWLOC_FSROOT=$PWD HWLOC_COMPONENTS=linux,stop taskset -c %d spark-net doctor", slow));
  EXPECT_TRUE(mentions(ran.output, {format("this process is bound to CPU %d", slow),
                                    format("the fast cores are %d-%d", slow + 1, slow + 2)}));
}

TEST(HostCommands, SettingsGivesValuesAndOrigins) {
  const Home home;
  home.write("nccl.conf", "NCCL_SPARK_CHANNELS=4\nNCCL_IB_TC=3\n");
  const std::string variables = "NCCL_CONF_FILE=nccl.conf NCCL_IB_TC=106 NCCL_IB_PCI_RELAXED_ORDERING=0 ";
  const Ending text = home.run(variables + "spark-net settings");
  EXPECT_EQ(text.status, 0);
  EXPECT_TRUE(
      mentions(text.output, {"NCCL_SPARK_CHANNELS=4  (from nccl.conf)", "NCCL_IB_TC=106  (from the environment)",
                             "NCCL_SPARK_RELAXED_ORDERING=never  (implied", "NCCL_IB_PKEY=0  (default)"}));
  const Ending bad = home.run(variables + "NCCL_SPARK_QPS_PER_HALF=99 spark-net settings --json");
  EXPECT_EQ(bad.status, 1);
  EXPECT_TRUE(mentions(Json::parse(bad.output).dump(),
                       {R"("value":"1","origin":"rejected")", R"("value":"4","origin":"file","file":"nccl.conf")"}));
}

// The sanitizers need more address space than any limit leaves.
#if !defined(__SANITIZE_ADDRESS__)
TEST(SnapshotFiles, OneThatDoesNotFitInMemoryGetsAMessage) {
  const Home home;
  std::string text = "{\"a\": [{}";
  while (text.size() < kLargestSnapshotBytes - 8) text += ",{}";
  home.write("large.json", text + "]}");
  for (const char* limit : {"40000", "70000", "100000"}) {
    const Ending ending = home.run(std::string("ulimit -v ") + limit + "; spark-net doctor --from large.json");
    EXPECT_EQ(ending.status, 1) << limit;
    EXPECT_TRUE(mentions(ending.output, {"not enough memory", "ulimit -v"}));
  }
}

// Just below what it needs, memory runs out before main. Further below, the loader refuses to start it.
TEST(TheCommand, NamesTheLimitWhenMemoryRunsOutAsItStarts) {
  const Home home;
  const auto runWithin = [&](int kib) { return home.run(format("ulimit -v %d; exec spark-net settings --json", kib)); };
  constexpr int kStep = 16;
  int tooLittle = 0, enough = 1 << 17;
  while (enough - tooLittle > kStep) {
    const int middle = std::midpoint(tooLittle, enough);
    (runWithin(middle).status == 0 ? enough : tooLittle) = middle;
  }
  int named = 0;
  for (int kib = tooLittle; kib > tooLittle - 32 * kStep; kib -= kStep) {
    const Ending ending = runWithin(kib);
    EXPECT_EQ(ending.output.find("terminate called"), std::string::npos) << kib << ": " << ending.output;
    named += ending.output.find("ulimit -v") != std::string::npos ? 1 : 0;
    EXPECT_EQ(ending.output.find("ulimit -v") != std::string::npos,
              ending.output.find("{\"error\"") != std::string::npos)
        << kib << ": " << ending.output;
  }
  EXPECT_GT(named, 0);
}
#endif

}  // namespace
}  // namespace spark::hosttest
