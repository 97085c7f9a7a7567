#include "tools/setup/host_setup.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "spark/failure.h"
#include "spark/text.h"
#include "tools/docker_flags.h"
#include "tools/host/remedies.h"
#include "tools/whole_files.h"
#include "transport/os/cpu_latency.h"

namespace spark::setup {
namespace {

using cluster::SetupOrder;

struct FileToWrite {
  std::string path;
  std::string content;
  mode_t mode = 0644;
};

std::vector<FileToWrite> filesToWrite(const SetupOrder& order, const Build& build, const std::string& root) {
  std::vector<FileToWrite> files;
  const auto addText = [&](const LastingFile& file) { files.push_back({file.path, join(file.lines, "\n") + "\n"}); };
  if (!order.plan.command.empty())
    files = {{order.plan.command, build.command, 0755}, {order.plan.library, build.library}};
  if (order.plan.liftMemlock) addText(memlockFile());
  if (order.plan.cpuLatency) addText(cpuLatencyFile(std::to_string(order.group)));
  std::erase_if(files, [&](const FileToWrite& file) { return readWholeFile(root + file.path) == file.content; });
  return files;
}

// The loader looks in other folders only through its cache.
bool needsLdconfig(const std::string& path) {
  return path.ends_with(".so") && !path.starts_with("/usr/" + multiarchFolder() + "/");
}

void setAccess(const std::string& device, Journal::DeviceAccess access) {
  if ((chown(device.c_str(), static_cast<uid_t>(-1), access.group) != 0 || chmod(device.c_str(), access.mode) != 0) &&
      errno != ENOENT)
    throw Failure(Failure::Kind::kSystem, "cannot change " + device + ": " + errorText(errno));
}

void applyFiles(const SetupOrder& order, const Build& build, const std::string& root, Journal& journal,
                const Actions& actions) {
  for (const FileToWrite& file : filesToWrite(order, build, root)) {
    journal.writeFile(file.path, file.content, file.mode);
    if (needsLdconfig(file.path)) actions.run({"ldconfig"});
  }
  // Later logins get it from the file.
  const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
  for (const uint32_t process : order.processes)
    if (order.plan.liftMemlock) prlimit(static_cast<pid_t>(process), RLIMIT_MEMLOCK, &unlimited, nullptr);

  struct stat device {};
  if (!order.plan.cpuLatency || stat((root + kCpuLatencyDevice).c_str(), &device) != 0) return;
  if (!journal.cpuLatencyBefore) journal.cpuLatencyBefore = {device.st_gid, device.st_mode & 07777};
  journal.save();
  setAccess(root + kCpuLatencyDevice, {order.group, (device.st_mode & 07777) | S_IRGRP | S_IWGRP});
}

std::vector<std::string> undoFiles(const std::string& root, Journal& journal, const Actions& actions) {
  std::vector<std::string> left;
  for (const std::string& path : journal.files()) {
    if (!journal.restoreFile(path)) left.push_back(path);
    if (needsLdconfig(path)) actions.run({"ldconfig"});
  }
  if (journal.cpuLatencyBefore) setAccess(root + kCpuLatencyDevice, *journal.cpuLatencyBefore);
  journal.erase();
  return left;
}

}  // namespace

Build Build::own() { return {readWholeFile("/proc/self/exe").value(), readWholeFile(findOwnLibrary()).value()}; }

cluster::SetupReport obeyOrder(const SetupOrder& order, const Build& build, const std::string& root,
                               const Actions& actions) {
  Journal journal(root);
  NetworkTrial trial(root, journal, actions);
  cluster::SetupReport report;
  switch (order.step) {
    case SetupOrder::Step::kInspect:
      for (const FileToWrite& file : filesToWrite(order, build, root)) report.filesToWrite.push_back(file.path);
      break;
    case SetupOrder::Step::kCheckRoot: break;
    case SetupOrder::Step::kApply:
      applyFiles(order, build, root, journal, actions);
      if (!order.plan.interfaces.empty())
        trial.begin(trial.with(order.plan.interfaces), SteadyClock().now() + order.confirmWithin);
      break;
    case SetupOrder::Step::kUndoNetwork:
      trial.rollBack();
      if (!trial.current().empty()) trial.begin({}, SteadyClock().now() + order.confirmWithin);
      break;
    case SetupOrder::Step::kConfirm: trial.confirm(); break;
    case SetupOrder::Step::kRollBack: trial.rollBack(); break;
    case SetupOrder::Step::kUndoFiles: report.filesLeft = undoFiles(root, journal, actions); break;
  }
  report.filesWritten = journal.files();
  for (const auto& entry : trial.current()) report.interfaces.push_back(entry.first);
  report.trialOpen = trial.deadline().has_value();
  return report;
}

}  // namespace spark::setup
