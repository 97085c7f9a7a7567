// Whether NCCL will load the plugin and let it work, and whether that NCCL is one to avoid.
#include "settings/channel_plan.h"
#include "settings/nccl_faults.h"
#include "settings/values.h"
#include "spark/text.h"
#include "tools/host/checkup.h"
#include "tools/host/container_remedies.h"
#include "topology/wording.h"

namespace spark::inline tools {
namespace {

// NCCL compares these as text, so a stray quote, space or carriage return changes them. A number survives most.
constexpr std::array kTextVariables{"NCCL_NET_PLUGIN", "NCCL_NET", "NCCL_TUNER_PLUGIN", "NCCL_IB_HCA",
                                    "NCCL_SOCKET_IFNAME"};

class NcclChecks {
 public:
  explicit NcclChecks(Checkup& checkup) : checkup_(checkup), examined_(checkup.examined), choice_(checkup.choice) {}

  void run() {
    if (examined_.variables) {
      checkChoice();
      checkSettings();
    } else {
      for (const char* check : {"plugin", "settings"}) checkup_.skip(check, kNotInSnapshot);
    }
    checkRelease();
  }

 private:
  std::string costOfFallback() const {
    if (choice_.demanded) return "with NCCL_NET=spark, every job fails at start-up";
    const bool arm = examined_.system && examined_.system->architecture == "aarch64";
    return std::string(
               "NCCL silently runs without the plugin, so there are no merged halves, no recovery from link faults and "
               "no channel cap") +
           (arm ? "; on Arm its own transport can also hang silently" : "");
  }

  // No file can override the environment, so whatever put it there has to be changed too.
  std::string whereItIsSet(const std::string& name) const {
    const NcclVariable* variable = examined_.variable(name);
    if (!variable || !variable->file.empty() || !variable->profiles.empty()) return "";
    return examined_.inContainer() ? std::string("; ") + containerRemedy(examined_.place(), Lack::kVariable)
                                   : "; change it too in the script or launcher that sets it";
  }

  Finding toUnset(Cause cause, const std::string& name, std::string evidence, std::string cost) const {
    return {.cause = cause,
            .evidence = std::move(evidence),
            .cost = std::move(cost),
            .remedy = "unset " + name + whereItIsSet(name),
            .changes = {{change::UnsetVariable{name}}}};
  }

  void checkChoice() {
    std::vector<Finding> findings;
    if (!choice_.otherNetwork.empty() && !checkup_.misread("NCCL_NET"))
      findings.push_back(toUnset(Cause::kPluginBypassed, "NCCL_NET",
                                 checkup_.describeVariable("NCCL_NET") + " names another network", costOfFallback()));
    const bool unset = valueIn(checkup_.environment, "NCCL_NET_PLUGIN").empty();
    if (!choice_.first && (!unset || choice_.demanded) && !checkup_.misread("NCCL_NET_PLUGIN"))
      addNotSelected(findings);
    if (!choice_.library.empty() && examined_.libraries) addLibraryFaults(*examined_.libraries, findings);

    if (!findings.empty() || (!choice_.library.empty() && examined_.libraries))
      return checkup_.report("plugin", findings);
    if (checkup_.misread("NCCL_NET_PLUGIN")) return checkup_.skip("plugin", "NCCL misreads its NCCL_NET_PLUGIN");
    if (!unset) return checkup_.skip("plugin", kNotInSnapshot);
    const bool absent = examined_.libraries && examined_.libraries->plugin.empty();
    checkup_.skip("plugin", std::string("NCCL_NET_PLUGIN is unset") +
                                (absent ? " and the library is not on the loader's path" : "") +
                                ", so a job started from here would not use it; run doctor in the job's own shell or "
                                "container");
  }

  void addNotSelected(std::vector<Finding>& findings) const {
    const std::string name = "NCCL_NET_PLUGIN";
    const bool listed = !choice_.library.empty();
    if (listed && choice_.demanded) return;
    std::string evidence = checkup_.describeVariable(name);
    if (examined_.variable(name)) evidence += listed ? " lists another plugin first" : " does not name spark";
    for (const NcclVariable& other : *examined_.variables)
      if (other.name == name && other.value == "spark" && !other.unread)
        evidence += ", and overrides the spark in " + other.file;
    findings.push_back({.cause = Cause::kPluginNotSelected,
                        .evidence = evidence,
                        .cost = (listed ? "if that one loads, " : "") + costOfFallback(),
                        .remedy = "set NCCL_NET_PLUGIN=spark for the jobs that should use it" + whereItIsSet(name),
                        .changes = {{change::SetVariable{name, "spark"}}},
                        .severity = problemIf(!listed)});
  }

  void addLibraryFaults(const LibraryFacts& libraries, std::vector<Finding>& findings) const {
    if (libraries.plugin.empty()) {
      findings.push_back(missingPlugin(libraries.pluginNearby));
    } else if (!libraries.pluginError.empty()) {
      findings.push_back({.cause = Cause::kPluginUnloadable,
                          .evidence = libraries.plugin + " does not load: " + libraries.pluginError,
                          .cost = costOfFallback(),
                          .remedy = "replace it with one built for this machine, against this glibc or an older one"});
    } else if (!libraries.otherTuner.empty() && checkup_.reading.settings.tuner &&
               valueIn(checkup_.environment, "NCCL_TUNER_PLUGIN").empty()) {
      findings.push_back(
          {.cause = Cause::kTunerDisplaced,
           .evidence = "NCCL uses " + libraries.otherTuner + " instead of the plugin's tuner",
           .cost = "the plugin's choices of protocol are lost, and LL128 may run on relaxed-order memory",
           .remedy = "name the plugin as the tuner wherever you set NCCL_NET_PLUGIN, or remove that library",
           .changes = {{change::SetVariable{"NCCL_TUNER_PLUGIN", kPluginFile}}}});
    }
  }

  Finding missingPlugin(const std::string& nearby) const {
    Finding finding{.cause = Cause::kPluginNotFound,
                    .evidence = checkup_.describeVariable("NCCL_NET_PLUGIN") + ", but ",
                    .cost = costOfFallback()};
    if (choice_.library != kPluginFile) {
      finding.evidence += "there is no such file";
      finding.remedy = "correct the path, or name the plugin as spark";
      finding.changes = {{change::SetVariable{"NCCL_NET_PLUGIN", "spark"}}};
      return finding;
    }
    finding.evidence += std::string(kPluginFile) + " is not on the loader's path";
    finding.remedy = examined_.inContainer() ? containerRemedy(examined_.place(), Lack::kPlugin)
                                             : "install spark-net, or add the library's folder to LD_LIBRARY_PATH";
    if (!nearby.starts_with('/') || nearby != printable(nearby)) return finding;
    finding.remedy =
        "add " + nearby + " to the loader's path; if these commands copy it, copy it again after each build";
    finding.changes = {{change::AddToLoaderPath{nearby}}};
    return finding;
  }

  void checkSettings() {
    std::vector<Finding> findings;
    for (const NcclVariable& variable : *examined_.variables)
      if (isMisread(variable)) findings.push_back(misreadLine(variable));

    const Reading& reading = checkup_.reading;
    const auto addEach = [&](const std::vector<Warning>& warnings, const char* cost) {
      for (const auto& [cause, problem, fix] : warnings) {
        findings.push_back({.cause = cause,
                            .evidence = problem,
                            .cost = cost,
                            .remedy = fix,
                            .changes = {{change::UnsetVariable{problem.substr(0, problem.find_first_of("= "))}}}});
      }
    };
    addEach(reading.errors, "the job fails at its first connection");
    addEach(reading.warnings, "it has no effect");
    addEach(reading.ignored, "its default is used");

    if (reading.settings.ibDisable)
      findings.push_back(toUnset(Cause::kRdmaDisabled, "NCCL_IB_DISABLE", checkup_.describeVariable("NCCL_IB_DISABLE"),
                                 "all traffic goes over TCP, at a fraction of the speed"));
    if (const auto minimum = nccl::planChannels(checkup_.environment, reading.settings.channels).overruled)
      findings.push_back(toUnset(Cause::kChannelsRaised, minimum->variable, minimum->evidence, minimum->cost));
    checkup_.report("settings", findings);
  }

  static Finding misreadLine(const NcclVariable& variable) {
    return {.cause = Cause::kNcclConfMisread,
            .evidence = "the line for " + variable.name + " in " + variable.file +
                        (variable.unread ? " has something before the name or the =, such as export, a space or a BOM"
                                         : " has quotes, spaces, a comment or a carriage return around its value"),
            .cost = variable.unread ? "NCCL ignores the line" : "NCCL takes them as part of the value",
            .remedy = "write it as NAME=value and nothing else",
            .changes = {{change::RepairConfLine{variable.file, variable.name}}}};
  }

  void checkRelease() {
    const char* check = "NCCL release";
    if (!examined_.libraries) return checkup_.skip(check, kNotInSnapshot);
    const std::vector<NcclLibrary>& libraries = examined_.libraries->nccl;
    if (libraries.empty()) return checkup_.skip(check, "no NCCL is running, on the loader's path or in a Python wheel");
    std::vector<Finding> findings;
    std::string unknown;
    for (const NcclLibrary& library : libraries) {
      const std::optional<nccl::Release> release = nccl::parseRelease(library.release);
      if (!release) unknown = library.path;
      if (const nccl::KnownFault* fault = release ? nccl::knownFault(*release) : nullptr)
        // A wheel's comes first, and PyTorch prefers it.
        findings.push_back(faultyRelease(library, *fault, checkup_.jobsStartHere() && &library == &libraries.front()));
    }
    if (findings.empty() && !unknown.empty())
      return checkup_.skip(check, unknown + " does not say which release it is");
    checkup_.report(check, findings);
  }

  static Finding faultyRelease(const NcclLibrary& library, const nccl::KnownFault& fault, bool likelyUsed) {
    Finding finding{.cause = Cause::kNcclReleaseFaulty,
                    .evidence = library.path + (library.running ? ", which a process has loaded," : "") + " is NCCL " +
                                fault.release.text(),
                    .cost = format("a job that uses it %s, which no plugin can fix", fault.symptom),
                    .remedy = format("use NCCL %s", fault.replacement),
                    .severity = problemIf(library.running || likelyUsed)};
    // That of a running process may be in another container.
    if (!library.running) finding.changes = {{change::UpgradeNccl{library.path}}};
    return finding;
  }

  Checkup& checkup_;
  const Examination& examined_;
  const PluginChoice& choice_;
};

}  // namespace

bool isMisread(const NcclVariable& variable) {
  const bool strays = trimmed(variable.value) != variable.value || variable.value.find(" #") != std::string::npos;
  return !variable.file.empty() &&
         (variable.unread || (strays && std::ranges::count(kTextVariables, variable.name) != 0));
}

void checkNccl(Checkup& checkup) { NcclChecks(checkup).run(); }

}  // namespace spark::inline tools
