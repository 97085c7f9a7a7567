// `doctor`: checks this host, saved snapshots, or a cluster.
#include <nlohmann/json.hpp>

#include "spark/failure.h"
#include "spark/text.h"
#include "tools/cluster/cluster_doctor.h"
#include "tools/host/snapshot_file.h"

namespace spark::inline tools {
namespace {

class DoctorCommand final : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options = cluster_.options();
    options.push_back({.name = "--from",
                       .value = "FILE",
                       .help = "Check these snapshots instead of this host. Use - for standard input",
                       .target = &files_});
    return {.name = "doctor",
            .summary = "Say what is wrong with this host or a cluster, and how to fix it",
            .examples = {"spark-net doctor", "spark-net doctor spark-b spark-c",
                         "spark-net doctor --from spark-a.json spark-b.json"},
            .options = options};
  }

  Exit run(Console& console) override {
    if (!cluster_.hosts.empty() && !files_.empty())
      throw Failure(Failure::Kind::kUsage, "doctor takes either hosts or --from, not both");
    if (!cluster_.hosts.empty()) return doctorCluster(console, cluster_);

    const std::vector<Examination> hosts = examine();
    Diagnosis diagnosis;
    for (const Examination& host : hosts) diagnosis.merge(diagnoseHost(host));
    if (hosts.size() > 1) diagnosis.merge(compareHosts(hosts));
    if (console.json) {
      console.print(toJson(diagnosis));
    } else {
      printDiagnosis(console, diagnosis);
    }
    return diagnosis.exit();
  }

 private:
  std::vector<Examination> examine() const {
    constexpr size_t kMostFiles = 64;
    if (files_.empty()) return {examineThisHost()};
    if (files_.size() > kMostFiles)
      throw Failure(Failure::Kind::kUsage, format("--from takes at most %zu snapshots at once", kMostFiles));
    std::vector<Examination> hosts;
    for (const std::string& file : files_) {
      Examination host = loadSnapshot(file);
      // As when one is from a host and another from its container.
      if (std::ranges::any_of(hosts, [&](const Examination& seen) { return seen.host.name == host.host.name; }))
        host.host.name += " (" + file + ")";
      hosts.push_back(std::move(host));
    }
    return hosts;
  }

  ClusterOptions cluster_;
  std::vector<std::string> files_;
};

}  // namespace

std::unique_ptr<Command> makeDoctorCommand() { return std::make_unique<DoctorCommand>(); }

}  // namespace spark::inline tools
