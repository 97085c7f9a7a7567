// `spark-net setup HOST...`
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <set>

#include "settings/values.h"
#include "spark/text.h"
#include "tools/cluster/drawing.h"
#include "tools/cluster/json_output.h"
#include "tools/cluster/judging.h"
#include "tools/cluster/surveying.h"
#include "tools/docker_flags.h"
#include "tools/host/plugin_choice.h"
#include "tools/setup/hosts.h"
#include "tools/setup/launchers.h"
#include "tools/setup/plan.h"

namespace spark::setup {
namespace {

using cluster::SetupOrder;
using cluster::SetupReport;
using OrderStep = SetupOrder::Step;

// Links that are brought up show their cabling only in the next round, and a rollback takes one more.
constexpr int kMostRounds = 5;
constexpr Duration kTimeForLinks = 3s;
constexpr int kLooksForLinks = 4;

struct SetupOptions {
  std::vector<std::string> hosts;
  cluster::Access access;
  bool yes = false;
  bool dryRun = false;
  bool undo = false;
  bool keepMtu = false;
  std::string launcher;
  double confirmWithin = 180;
};

// The same on every host, since launchers pass this host's paths to all. A build that is not installed goes where the
// .deb would put it.
cluster::HostPlan placesOfBuild() {
  if (cluster::ownProgram().starts_with("/usr/")) return {cluster::ownProgram(), findOwnLibrary()};
  return {"/usr/bin/spark-net", "/usr/" + multiarchFolder() + "/" + kPluginFile};
}

class Setup {
 public:
  Setup(const Console& console, const SetupOptions& options)
      : console_(console),
        options_(options),
        confirmWithin_(cluster::checkedSeconds("--confirm-within", options.confirmWithin, 10, 3600)),
        hosts_(console, options.access, options.hosts) {}

  Exit apply() {
    hosts_.logInWithOwnBuild();
    survey();
    for (int round = 0; round < kMostRounds; round++) {
      const SetupHosts::Orders orders = plan();
      if (orders.empty()) break;
      if (!agreed()) return end();
      hosts_.becomeRoot(orders);
      changed_ = true;
      whileOnTrial([&] {
        const std::vector<size_t> onTrial = hostsOnTrial(orders, hosts_.order(orders));
        onTrial.empty() ? logInAndSurvey(0) : judgeTrial(onTrial);
      });
    }
    if (!changed_) say("Nothing needs to change.\n\n");
    return verdict();
  }

  Exit undo() {
    hosts_.logInWithOwnBuild();
    survey_.hosts = cluster::examineHosts(hosts_.agents());
    const std::vector<SetupReport> reports = inspect({});
    std::vector<size_t> changed;
    for (size_t host = 0; host < reports.size(); host++) {
      std::vector<std::string> lines;
      for (const std::string& interface : reports[host].interfaces) {
        const std::string why = whyProtected(survey_.hosts[host].examination, interface, logins_);
        if (!why.empty())
          throw Failure(Failure::Kind::kUsage, format("%s of %s cannot be changed back, because %s. Log in, and name "
                                                      "the hosts, by their management addresses",
                                                      interface.c_str(), hosts_.name(host).c_str(), why.c_str()));
        lines.push_back("take back the changes to " + interface);
      }
      for (const std::string& path : reports[host].filesWritten) lines.push_back("put " + path + " back as it was");
      if (show(host, lines)) changed.push_back(host);
    }
    if (changed.empty()) say("There is nothing to undo.\n");
    if (changed.empty() || !agreed()) return end();

    const SetupHosts::Orders orders = forEach(changed, OrderStep::kUndoNetwork);
    hosts_.becomeRoot(orders);
    whileOnTrial([&] {
      const std::vector<size_t> onTrial = hostsOnTrial(orders, hosts_.order(orders));
      if (onTrial.empty()) return;
      hosts_.logInWithOwnBuild();
      confirm(onTrial);
    });
    const std::vector<SetupReport> undone = hosts_.order(forEach(changed, OrderStep::kUndoFiles));
    changed_ = true;
    for (size_t at = 0; at < changed.size(); at++)
      for (const std::string& path : undone[at].filesLeft)
        note(path + " on " + hosts_.name(changed[at]) +
             " has been changed since setup wrote it, so it was left as it is.");
    say("The changes have been undone.\n");
    return end();
  }

 private:
  void say(const std::string& text) const { (console_.json ? console_.err : console_.out) << text << std::flush; }

  void note(const std::string& sentence) {
    if (std::ranges::count(notes_, sentence) != 0) return;
    notes_.push_back(sentence);
    say(wrapped(printable(sentence)));
  }

  // False if there are no lines.
  bool show(size_t host, const std::vector<std::string>& lines) {
    if (lines.empty()) return false;
    say("On " + printable(hosts_.name(host)) + ", setup will:\n");
    for (const std::string& line : lines) {
      say("  " + printable(line) + "\n");
      shown_.push_back({{"host", hosts_.name(host)}, {"change", line}});
    }
    return true;
  }

  bool agreed() {
    if (options_.dryRun) say("\nThis was a dry run, so nothing was changed.\n");
    if (options_.dryRun || options_.yes) return !options_.dryRun;
    say("\nThe QSFP links may go down for a moment, so stop your jobs first.\n");
    const std::optional<std::string> answer = hosts_.ask("Make these changes? [y/N]", false);
    if (!answer) throw Failure(Failure::Kind::kUsage, "nobody answered, so these changes were not made. Add --yes");
    const std::string word = lowerCase(trimmed(*answer));
    declined_ = word != "y" && word != "yes";
    if (declined_) say("These changes were not made.\n");
    return !declined_;
  }

  SetupHosts::Orders forEach(const std::vector<size_t>& hosts, OrderStep step) const {
    SetupHosts::Orders orders;
    for (const size_t host : hosts) orders[host] = {.step = step, .confirmWithin = confirmWithin_};
    return orders;
  }

  static std::vector<size_t> hostsOnTrial(const SetupHosts::Orders& orders, const std::vector<SetupReport>& reports) {
    std::vector<size_t> hosts;
    auto order = orders.begin();
    for (const SetupReport& report : reports)
      if (const size_t host = order++->first; report.trialOpen) hosts.push_back(host);
    return hosts;
  }

  // A host with no plan is only asked what has been done to it.
  std::vector<SetupReport> inspect(SetupHosts::Orders orders) {
    for (size_t host = 0; host < hosts_.count(); host++) orders[host].step = OrderStep::kInspect;
    std::vector<SetupReport> reports = hosts_.order(orders);
    for (const SetupReport& report : reports)
      logins_.insert(logins_.end(), report.loginAddresses.begin(), report.loginAddresses.end());
    return reports;
  }

  void survey() {
    cluster::Progress progress(console_, false);
    progress.show("Examining each host and finding the cabling");
    survey_ = {.hosts = cluster::examineHosts(hosts_.agents())};
    for (const cluster::SurveyedHost& host : survey_.hosts)
      if (host.examination.inContainer())
        throw Failure(Failure::Kind::kUsage, host.name + " is a container. Run setup on the hosts themselves");
    survey_.reaches = cluster::probePairs(hosts_.agents(), survey_);
  }

  size_t countPaths() const {
    size_t count = 0;
    for (const cluster::Link& link : cluster::Cabling(survey_).links) count += link.paths.size();
    return count;
  }

  // Links take a moment to come back after a change.
  void logInAndSurvey(size_t pathsToExpect) {
    hosts_.logIn(places_.command);
    survey();
    for (int look = 1; look < kLooksForLinks && countPaths() < pathsToExpect; look++) {
      hosts_.agents().pause(kTimeForLinks);
      survey();
    }
  }

  SetupHosts::Orders plan() {
    // A survey cannot judge changes that are in force while it is made.
    std::vector<size_t> unfinished;
    const std::vector<SetupReport> earlier = inspect({});
    for (size_t host = 0; host < earlier.size(); host++)
      if (earlier[host].trialOpen && show(host, {"take back the network changes of a setup that did not finish"}))
        unfinished.push_back(host);
    if (!unfinished.empty()) return forEach(unfinished, OrderStep::kRollBack);

    Plan plan = makePlan(survey_, cluster::judgeSurvey(survey_), logins_);
    // What did not help once would not help twice.
    std::erase_if(plan.changes, [&](const Change& change) {
      return made_.contains({change.host, describeChange(change.what)}) ||
             (options_.keepMtu && std::holds_alternative<change::SetMtu>(change.what));
    });
    planned_ = plan.changes;
    SetupHosts::Orders orders;
    for (size_t host = 0; host < hosts_.count(); host++) {
      SetupOrder& order = orders[host] = {OrderStep::kApply, plan.of(hosts_.name(host)), confirmWithin_};
      order.plan.command = places_.command;
      order.plan.library = places_.library;
      if (hosts_.agents().members()[host].local)
        order.processes = {static_cast<uint32_t>(getpid()), static_cast<uint32_t>(getppid())};
    }
    const std::vector<SetupReport> reports = inspect(orders);
    for (size_t host = 0; host < hosts_.count(); host++)
      if (!show(host, linesFor(hosts_.name(host), reports[host]))) orders.erase(host);
    for (const Change& change : planned_) made_.insert({change.host, describeChange(change.what)});
    for (const std::string& sentence : plan.leftAlone) note(sentence);
    return orders;
  }

  std::vector<std::string> linesFor(const std::string& host, const SetupReport& report) const {
    const auto lacks = [&](const std::string& path) { return std::ranges::count(report.filesToWrite, path) != 0; };
    std::vector<std::string> lines;
    for (const std::string& path : {places_.command, places_.library})
      if (lacks(path)) lines.push_back("install " + path);
    // A login from before an earlier run still has the old limit.
    for (const Change& change : planned_)
      if (change.host == host &&
          (!std::holds_alternative<change::LiftMemlock>(change.what) || lacks(memlockFile().path)))
        lines.push_back(describeChange(change.what));
    return lines;
  }

  template <class Work>
  void whileOnTrial(Work work) {
    trialBegan_ = SteadyClock().now();
    try {
      work();
    } catch (const Failure& failure) {
      throw Failure(Failure::Kind::kRemote, failure.what() + (". " + rollBackEverywhere()));
    }
  }

  std::string rollBackEverywhere() {
    try {
      hosts_.rollBack();
      return "The network changes that were not yet confirmed have been taken back. Run setup again when that is fixed";
    } catch (const Failure&) {
      return format("Each host takes unconfirmed network changes back by itself within %g s", options_.confirmWithin);
    }
  }

  // So that no host keeps its changes while another is just taking its own back.
  void confirm(const std::vector<size_t>& onTrial) {
    if (SteadyClock().now() - trialBegan_ > confirmWithin_ * 4 / 5)
      throw Failure(Failure::Kind::kSystem, "checking the network changes took too long. Raise --confirm-within");
    hosts_.order(forEach(onTrial, OrderStep::kConfirm));
  }

  // The changes are kept only if a new ssh session reaches every host, and no link is the worse for them.
  void judgeTrial(const std::vector<size_t>& onTrial) {
    const size_t paths = countPaths();
    const bool droppedJumbo = cluster::judgeSurvey(survey_).has(Cause::kJumboFramesDropped);
    logInAndSurvey(std::max<size_t>(paths, 1));
    if (countPaths() < paths)
      throw Failure(Failure::Kind::kSystem,
                    "a link stopped working after the network changes; spark-net doctor may say why");
    if (droppedJumbo || !cluster::judgeSurvey(survey_).has(Cause::kJumboFramesDropped)) return confirm(onTrial);
    hosts_.order(forEach(onTrial, OrderStep::kRollBack));
    note(
        "A switch drops jumbo frames, so the network changes were taken back, and the MTU stays as it is. "
        "Add --keep-mtu to later runs, or they will try it again.");
    for (const Change& change : planned_)
      if (!std::holds_alternative<change::SetMtu>(change.what)) made_.erase({change.host, describeChange(change.what)});
    logInAndSurvey(paths);
  }

  // As for a job that is started with the line below it.
  Exit verdict() {
    const std::string management = managementInterfaces(survey_);
    for (cluster::SurveyedHost& host : survey_.hosts)
      if (!management.empty() && host.examination.variables && !host.examination.variable("NCCL_SOCKET_IFNAME"))
        host.examination.variables->push_back({"NCCL_SOCKET_IFNAME", management});
    survey_.bootstrapCalls = cluster::callBootstraps(hosts_.agents(), survey_);
    if (!options_.dryRun) {
      cluster::Progress progress(console_, false);
      survey_.measurements = cluster::measureLinks(hosts_.agents(), survey_, cluster::kDoctorsRun, progress);
    }
    const Diagnosis diagnosis = cluster::judgeSurvey(survey_);
    const std::vector<LauncherLine> lines = launcherLines(options_.launcher, survey_);
    if (console_.json) {
      Json document = cluster::surveyJson(survey_, diagnosis);
      for (const LauncherLine& line : lines)
        document["launchers"].push_back({{"launcher", line.launcher}, {"command", line.command}, {"note", line.note}});
      end(std::move(document));
      return diagnosis.exit();
    }
    if (changed_) say("\n");
    cluster::printSurvey(console_, survey_);
    printDiagnosis(console_, diagnosis);
    say("\nNo job uses the plugin until you ask for it.\n");
    for (const LauncherLine& line : lines)
      say("With " + line.launcher + ":\n  " + printable(line.command) + "\n" + wrapped(line.note));
    return diagnosis.exit();
  }

  Exit end(Json document = Json::object()) const {
    document.update({{"plan", shown_}, {"notes", notes_}, {"changed", changed_}});
    if (console_.json) console_.print(document);
    return declined_ ? Exit::kFindings : Exit::kHealthy;
  }

  const Console& console_;
  const SetupOptions& options_;
  const Duration confirmWithin_;
  const cluster::HostPlan places_ = placesOfBuild();
  SetupHosts hosts_;
  cluster::Survey survey_;
  std::vector<Address> logins_;
  std::vector<Change> planned_;  // in this round
  std::set<std::pair<std::string, std::string>> made_;
  Json shown_ = Json::array();
  std::vector<std::string> notes_;
  Time trialBegan_{};
  bool changed_ = false;
  bool declined_ = false;
};

class SetupCommand final : public Command {
 public:
  Usage usage() override {
    Usage usage{
        .name = "setup",
        .summary = "Install this build on a cluster, and set up its network",
        .examples = {"spark-net setup spark-b spark-c", "spark-net setup spark-b --dry-run",
                     "spark-net setup spark-b --undo"},
        .options = {
            {"HOST", "", "The other hosts, as ssh takes them", &options_.hosts, true},
            {"--yes", "", "Make the changes without asking", &options_.yes},
            {"--dry-run", "", "Show the plan, and change nothing", &options_.dryRun},
            {"--undo", "", "Restore what earlier runs changed", &options_.undo},
            {"--keep-mtu", "", "Do not change any MTU, as for a switch without jumbo frames", &options_.keepMtu},
            {"--launcher", "NAME", "Print the start command for sparkrun, eugr, docker or shell", &options_.launcher},
            {"--confirm-within", "SECONDS",
             "Each host undoes its network changes unless they are confirmed within this time (default: 180)",
             &options_.confirmWithin}}};
    for (const Option& option : options_.access.options())
      if (option.name != "--remote-path") usage.options.push_back(option);
    return usage;
  }

  Exit run(Console& console) override {
    checkLauncher(options_.launcher);
    if (geteuid() == 0 && std::getenv("SUDO_USER") != nullptr)
      throw Failure(Failure::Kind::kUsage, "run setup without sudo, as the user who starts jobs. It calls sudo itself");
    Setup setup(console, options_);
    return options_.undo ? setup.undo() : setup.apply();
  }

 private:
  SetupOptions options_;
};

}  // namespace
}  // namespace spark::setup

std::unique_ptr<spark::Command> spark::makeSetupCommand() { return std::make_unique<setup::SetupCommand>(); }
