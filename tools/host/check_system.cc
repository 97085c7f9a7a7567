// Pinned memory, the CPUs to which processes are bound, and how deeply those may sleep.
#include "settings/channel_plan.h"
#include "spark/text.h"
#include "tools/host/checkup.h"
#include "tools/host/container_remedies.h"
#include "topology/hca_list.h"
#include "topology/obstacles.h"
#include "topology/wording.h"
#include "transport/os/cpu_latency.h"

namespace spark::inline tools {
namespace {

void checkMemlock(Checkup& checkup) {
  // A ring communicator at the default cap, with each buffer registered on both halves. vLLM makes several.
  constexpr uint64_t kCommunicatorBytes = uint64_t{2} * 8 * nccl::kPinnedKibPerChannel * 1024;
  constexpr uint64_t kEnoughCommunicators = 6;
  const Examination& examined = checkup.examined;
  const std::string advice = memlockAdvice(examined.host);
  if (advice.empty() || *examined.host.memlockBytes >= kEnoughCommunicators * kCommunicatorBytes)
    return checkup.report("memlock", {});

  const bool container = examined.inContainer();
  Finding finding{.cause = Cause::kMemlockLow,
                  .evidence = Warning::fromText(Cause::kMemlockLow, advice).problem,
                  .cost = format("a communicator needs about %d MiB, and past the limit ibv_reg_mr fails with ENOMEM",
                                 static_cast<int>(kCommunicatorBytes >> 20)),
                  .remedy = container ? containerRemedy(examined.place(), Lack::kMemlock)
                                      : "remove the limit for this shell and for later logins; a systemd service needs "
                                        "LimitMEMLOCK=infinity, and a container needs --ulimit memlock=-1",
                  .severity = problemIf(container || checkup.jobsStartHere())};
  if (!container || examined.place() == Place::kRootless) finding.changes = {{change::LiftMemlock{}}};
  checkup.report("memlock", {finding});
}

void checkKernelMemory(Checkup& checkup) {
  const char* check = "kernel memory";
  const Examination& examined = checkup.examined;
  if (!examined.system) return checkup.skip(check, kNotInSnapshot);
  // A kernel without CMA lists neither, and cannot have the fault.
  const uint64_t total = examined.system->cmaTotalKib.value_or(0);
  const uint64_t free = examined.system->cmaFreeKib.value_or(0);
  if (free <= total) return checkup.report(check, {});
  Finding finding{.cause = Cause::kCmaMiscounted,
                  .evidence = "/proc/meminfo has CmaFree (" + std::to_string(free) + " kB) above CmaTotal (" +
                              std::to_string(total) + " kB) on kernel " + examined.system->kernel,
                  .cost = "ibv_reg_mr can fail with ENOMEM whatever the memlock limit",
                  .remedy = "add kho=off to the host's kernel command line, and reboot",
                  .changes = {{change::TurnOffKho{}}}};
  checkup.report(check, {finding});
}

// Old releases of hwloc split a GB10's ten fast cores into three kinds, so the best kind alone would be one core.
// All are fast that are nearer to the best than to the worst; and all are if those two are close.
CpuSet fastCpus(const std::vector<CpuFacts::Kind>& kinds) {
  if (kinds.empty()) return ~CpuSet();
  const auto [worst, best] = std::ranges::minmax(kinds, {}, &CpuFacts::Kind::speed);
  if (worst.speed == 0 || best.speed * 100 < worst.speed * 115) return ~CpuSet();
  CpuSet fast;
  for (const CpuFacts::Kind& kind : kinds)
    if (2 * kind.speed > worst.speed + best.speed) fast |= kind.cpus;
  return fast;
}

// All of them where the kernel places a half on no node, as on a Spark.
CpuSet cpusNearPorts(const Checkup& checkup) {
  const HcaList list(checkup.examined.host, checkup.reading.settings);
  CpuSet near;
  for (const HalfInfo& half : checkup.examined.host.halves) {
    if (!list.usable(half)) continue;
    const HalfDetails* details = checkup.examined.detailsOfHalf(halfName(half));
    if (!details || !details->numaNode) return ~CpuSet();
    for (const CpuFacts::Node& node : checkup.examined.cpus->nodes)
      if (node.number == details->numaNode) near |= node.cpus;
  }
  return near.any() ? near : ~CpuSet();
}

// Completes `finding` if a process may use none of the `good` CPUs.
void addMisbound(const Checkup& checkup, const CpuSet& good, Finding finding, std::vector<Finding>& findings) {
  const Examination& examined = checkup.examined;
  const CpuSet proxyCpus = parseCpuList(valueIn(checkup.environment, "NCCL_PROXY_CPUSET")).value_or(CpuSet());
  std::vector<std::string> bound;
  for (const CpuFacts::Process& process : examined.cpus->processes) {
    const bool ours = process.id == 0;
    const CpuSet& cpus = ours && proxyCpus.any() ? proxyCpus : process.cpus;
    if (cpus.none() || (cpus & good).any()) continue;
    const std::string who = !ours             ? format("process %u (%s)", process.id, process.name.c_str())
                            : proxyCpus.any() ? "NCCL's proxy, by NCCL_PROXY_CPUSET,"
                                              : "this process";
    bound.push_back(who + " is bound to CPU " + cpuListText(cpus));
    if (ours && proxyCpus.any()) {
      finding.changes.push_back({change::UnsetVariable{"NCCL_PROXY_CPUSET"}});
    } else if (!ours) {
      finding.changes.push_back({change::Rebind{process.id, cpuListText(good)}});
    }
  }
  if (bound.empty()) return;
  finding.evidence = listSome(bound, 4) + finding.evidence + cpuListText(good);
  finding.remedy =
      "start jobs with mpirun --bind-to none, or set NCCL_PROXY_CPUSET to those CPUs. The last command below makes "
      "--bind-to none the default in Open MPI 4";
  finding.changes.push_back({change::UnbindMpi{}});
  findings.push_back(std::move(finding));
}

void checkBinding(Checkup& checkup) {
  const char* check = "CPU binding";
  const std::optional<CpuFacts>& cpus = checkup.examined.cpus;
  if (!cpus) return checkup.skip(check, kNotInSnapshot);
  if (!cpus->error.empty()) return checkup.skip(check, cpus->error);
  std::vector<Finding> findings;
  addMisbound(checkup, fastCpus(cpus->kinds),
              {.cause = Cause::kBoundToSlowCores,
               .evidence = "; the fast cores are ",
               .cost = "NCCL's proxy thread polls on a slow core, which adds latency and jitter to every collective"},
              findings);
  addMisbound(checkup, cpusNearPorts(checkup),
              {.cause = Cause::kBoundToFarNode,
               .evidence = "; the ports' NUMA node has CPUs ",
               .cost = "every buffer and completion crosses between NUMA nodes, which costs latency and bandwidth"},
              findings);
  if (findings.empty() && cpus->kinds.size() > 1 && std::ranges::count(cpus->kinds, 0U, &CpuFacts::Kind::speed) != 0)
    return checkup.skip(check, "hwloc cannot tell which cores are fast");
  checkup.report(check, findings);
}

void checkCpuLatency(Checkup& checkup) {
  using Access = SystemFacts::DeviceAccess;
  const char* check = "CPU idle states";
  const Examination& examined = checkup.examined;
  if (!examined.system || !examined.system->cpuLatencyDevice) return checkup.skip(check, kNotInSnapshot);
  const Access access = *examined.system->cpuLatencyDevice;
  const bool container = examined.inContainer();
  // A kernel without the device has no idle states to limit.
  if (!checkup.reading.settings.holdCpuLatency || access == Access::kWritable ||
      (access == Access::kAbsent && !container))
    return checkup.report(check, {});

  const std::string device = kCpuLatencyDevice;
  Finding finding{
      .cause = Cause::kCpuLatencyDenied,
      .evidence =
          access == Access::kAbsent ? "this container has no " + device : "this user may not write to " + device,
      .cost =
          "jobs started here cannot keep the CPUs out of deep idle states, which adds about 1 ms to each decode step",
      .remedy = container ? containerRemedy(examined.place(), Lack::kCpuLatency)
                          : "give your group write access to it; jobs that run as root in a container need no change"};
  if (!container || examined.place() == Place::kRootless) finding.changes = {{change::AllowCpuLatency{}}};
  checkup.report(check, {finding});
}

}  // namespace

void checkSystem(Checkup& checkup) {
  checkMemlock(checkup);
  checkKernelMemory(checkup);
  checkBinding(checkup);
  checkCpuLatency(checkup);
}

}  // namespace spark::inline tools
