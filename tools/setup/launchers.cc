#include "tools/setup/launchers.h"

#include "spark/failure.h"
#include "spark/text.h"
#include "tools/host/readers.h"
#include "topology/files.h"
#include "topology/wording.h"

namespace spark::setup {
namespace {

std::vector<std::string> launchersOfUser() {
  const std::string home = homeFolder();
  std::vector<std::string> names;
  if (fileExists(home + "/.config/sparkrun") || fileExists(home + "/.local/bin/sparkrun"))
    names.emplace_back("sparkrun");
  if (fileExists(home + "/spark-vllm-docker") || fileExists("launch-cluster.sh")) names.emplace_back("eugr");
  return names.empty() ? std::vector<std::string>{"docker", "shell"} : names;
}

LauncherLine lineOfEugr(const cluster::Survey& survey) {
  LauncherLine line{"eugr's spark-vllm-docker",
                    "VLLM_SPARK_EXTRA_DOCKER_ARGS=$(spark-net docker-args) ./run-recipe.sh RECIPE"};
  if (survey.hosts[0].summary.portsUp() < 2) return line;
  line.command = "grep -Ev '^(CLUSTER_LINKS|CONTAINER_NCCL_NET_PLUGIN)=' .env >.env.spark && " + line.command +
                 " --config .env.spark";
  line.note =
      "With two cables on a host, the launcher's own .env turns the plugin off, so this uses a copy without "
      "those lines. If you have no .env yet, run ./run-recipe.sh --discover first.";
  return line;
}

LauncherLine lineOf(const std::string& name, const cluster::Survey& survey) {
  const std::string management = managementInterfaces(survey);
  const std::string bootstrap = management.empty() ? "" : " NCCL_SOCKET_IFNAME=" + management;
  if (name == "sparkrun") return {"sparkrun", "sparkrun run RECIPE --executor-args \"$(spark-net docker-args)\""};
  if (name == "eugr") return lineOfEugr(survey);
  if (name == "docker")
    return {"Docker, on every host", "docker run $(spark-net docker-args)" +
                                         (bootstrap.empty() ? "" : " -e" + bootstrap) +
                                         " --gpus all --network host --ipc host IMAGE"};
  return {"a shell, on every host", "export NCCL_NET_PLUGIN=spark NCCL_NET=spark" + bootstrap};
}

}  // namespace

void checkLauncher(const std::string& name) {
  if (std::ranges::count(std::array{"", "sparkrun", "eugr", "docker", "shell"}, name) == 0)
    throw Failure(Failure::Kind::kUsage,
                  "--launcher is \"" + bounded(name, 40) + "\", but must be sparkrun, eugr, docker or shell");
}

std::vector<LauncherLine> launcherLines(const std::string& name, const cluster::Survey& survey) {
  std::vector<LauncherLine> lines;
  for (const std::string& each : name.empty() ? launchersOfUser() : std::vector{name})
    lines.push_back(lineOf(each, survey));
  return lines;
}

// NCCL takes the first interface of the host that is in the list, whatever the order of the list.
std::string managementInterfaces(const cluster::Survey& survey) {
  std::vector<std::string> names;
  for (const cluster::SurveyedHost& host : survey.hosts) {
    const std::string name = managementInterface(host.examination);
    if (!isPlainName(name)) return "";
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return join(names, ",");
}

}  // namespace spark::setup
