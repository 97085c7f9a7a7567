#include "tools/cluster/agent_pool.h"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include "settings/environment.h"
#include "spark/text.h"
#include "spark/version.h"
#include "topology/wording.h"

namespace spark::cluster {
namespace {

constexpr Duration kHeartbeatGap = 250ms;
constexpr Duration kTimeToEnd = 1s;
constexpr size_t kMostLoginNoise = 64 * 1024;
constexpr size_t kMostVariables = 200;
constexpr const char* kQuietLogin =
    "keep its login scripts from printing when the shell is not interactive, and install the same release on every "
    "host";

// What a launcher would copy to every node. NCCL_HOSTID tells hosts apart, so it stays here.
std::vector<std::string> variablesToPassOn() {
  std::vector<std::string> variables = currentEnvironment();
  std::erase_if(variables, [](const std::string& entry) {
    return !entry.starts_with("NCCL_") || entry.starts_with("NCCL_HOSTID=");
  });
  std::sort(variables.begin(), variables.end());
  variables.resize(std::min(variables.size(), kMostVariables));
  return variables;
}

Finding noisyLogin(const std::string& host) {
  return {.cause = Cause::kLoginNoise,
          .subjects = {{host}},
          .evidence = format("the login to %s printed more than %zu KiB before spark-net started", host.c_str(),
                             kMostLoginNoise / 1024),
          .cost = "that host was not checked",
          .remedy = "keep its login scripts from printing when the shell is not interactive"};
}

Finding otherProtocol(const std::string& host, const Greeting& greeting) {
  return {
      .cause = Cause::kVersionMismatch,
      .subjects = {{host}},
      .evidence = host + " has spark-net " + greeting.version + ", which cannot talk to this host's " + versionText(),
      .cost = "that host was not checked, and a job may fail to start",
      .remedy = "install the same release of spark-net on every host"};
}

}  // namespace

std::string ownProgram() {
  std::array<char, PATH_MAX> path{};
  const ssize_t length = readlink("/proc/self/exe", path.data(), path.size());
  if (length < 0) throw Failure(Failure::Kind::kSystem, "cannot read /proc/self/exe: " + errorText(errno), errno);
  return {path.data(), static_cast<size_t>(length)};
}

AgentPool::AgentPool(const Access& access, const std::vector<std::string>& hosts, const std::string& program) {
  access.check();
  checkHostNames(hosts);
  timeout_ = checkedSeconds("--timeout", access.timeout, 1, 600);
  start(access, hosts, program);
  awaitGreetings();
  describe();
  mergeAndName();
  if (members_.size() == 1 && absences_.empty())
    throw Failure(Failure::Kind::kUsage, members_[0].given + " is this host. Name another one too");
}

// An agent ends when its input does. Waiting for that leaves nothing behind by the time this process ends.
AgentPool::~AgentPool() {
  const Time deadline = SteadyClock().now() + kTimeToEnd;
  for (Member& member : members_) member.child->closeInput();
  for (Member& member : members_) member.child->awaitStatus(deadline - SteadyClock().now());
}

void AgentPool::start(const Access& access, const std::vector<std::string>& hosts, const std::string& program) {
  const auto localMember = [&](const std::string& given) {
    return Member{.given = given,
                  .name = "this host",
                  .local = true,
                  .child = std::make_unique<Child>(std::vector<std::string>{program, "agent"})};
  };
  bool hasLocal = false;
  for (const std::string& host : hosts) {
    if (access.namesThisHost(host)) {
      if (!std::exchange(hasLocal, true)) members_.push_back(localMember(host));
      continue;
    }
    try {
      members_.push_back(
          {.given = host, .name = host, .child = std::make_unique<Child>(access.command(host, program))});
      members_.back().child->send(access.carried.command + access.carried.library);
    } catch (const Failure& failure) {
      throw Failure(Failure::Kind::kUsage,
                    format("%s. Install openssh-client, or name a command with --ssh", failure.what()));
    }
  }
  if (!hasLocal) members_.insert(members_.begin(), localMember(""));
}

void AgentPool::awaitGreetings() {
  std::vector<std::optional<Finding>> failures(members_.size());
  std::vector<size_t> noise(members_.size());
  const auto awaited = [&](size_t index) { return members_[index].version.empty() && !failures[index]; };
  serveUntil(SteadyClock().now() + timeout_, [&] {
    bool done = true;
    for (size_t index = 0; index < members_.size(); index++) {
      if (awaited(index)) failures[index] = readGreeting(members_[index], noise[index]);
      if (failures[index]) members_[index].child->output().clear();
      if (awaited(index)) done = false;
    }
    return done;
  });

  std::vector<Member> present;
  for (size_t index = 0; index < members_.size(); index++) {
    Member& member = members_[index];
    if (awaited(index)) failures[index] = explainFailedStart(member.name, std::nullopt, member.child->lastWords());
    if (!failures[index]) {
      present.push_back(std::move(member));
    } else if (member.local) {
      throw Failure(Failure::Kind::kSystem, failures[index]->evidence);
    } else {
      absences_.push_back(*failures[index]);
    }
  }
  members_ = std::move(present);
}

// What a login script prints before the greeting is passed over.
std::optional<Finding> AgentPool::readGreeting(Member& member, size_t& noise) {
  std::string& output = member.child->output();
  while (const std::optional<std::string> line = takeLine(output)) {
    if (const std::optional<Greeting> greeting = Greeting::from(*line)) {
      if (greeting->protocol != kAgentProtocol) return otherProtocol(member.name, *greeting);
      member.version = greeting->version;
      return std::nullopt;
    }
    noise += line->size() + 1;
  }
  if (noise + output.size() > kMostLoginNoise) return noisyLogin(member.name);
  if (!member.child->outputEnded()) return std::nullopt;
  const std::optional<int> status = member.child->awaitStatus(kTimeToEnd);
  return explainFailedStart(member.name, status, member.child->lastWords());
}

void AgentPool::describe() {
  const Describe request{.variables = variablesToPassOn(), .silenceLimit = timeout_};
  for (const std::string& entry : request.variables) passedOn_.push_back(printable(entry.substr(0, entry.find('='))));
  std::vector<Description> descriptions = askAll<Description>(request);
  for (size_t index = 0; index < members_.size(); index++) members_[index].description = std::move(descriptions[index]);
}

// Users give every node the same list, so a name that turns out to be this host's only says where it is in the order.
void AgentPool::mergeAndName() {
  for (size_t later = 1; later < members_.size(); later++) {
    const auto here = members_.begin() + static_cast<ptrdiff_t>(later);
    const auto earlier = std::find_if(members_.begin(), here, [&](const Member& member) {
      return member.description.hostId == here->description.hostId;
    });
    if (earlier == here) continue;
    if (!earlier->given.empty())
      throw Failure(Failure::Kind::kUsage, earlier->given + " and " + here->given +
                                               " are the same host, or have the same NCCL_HOSTID. Name each host once");
    earlier->given = here->given;
    *here = std::move(*earlier);
    members_.erase(earlier);
    later--;
  }
  if (members_.size() > kMaxHosts)
    throw Failure(Failure::Kind::kUsage, format("with this one there are more than %zu hosts. Name fewer", kMaxHosts));

  for (Member& member : members_) {
    const std::string& own = member.description.name;
    const auto sameName = [&](const Member& other) { return other.description.name == own; };
    const bool unique = !own.empty() && std::count_if(members_.begin(), members_.end(), sameName) == 1;
    if (unique) member.name = bounded(own, 64);
  }
}

std::vector<Message> AgentPool::exchange(const std::vector<Question>& questions, Duration work) {
  for (const Question& question : questions) members_[question.member].child->send(encodeLine(question.request) + "\n");
  std::vector<std::optional<Message>> answers(questions.size());
  serveUntil(SteadyClock().now() + timeout_ + work, [&] {
    for (size_t index = 0; index < questions.size(); index++)
      if (!answers[index]) answers[index] = takeAnswer(questions[index].member);
    return std::all_of(answers.begin(), answers.end(), [](const auto& answer) { return answer.has_value(); });
  });

  std::vector<Message> messages;
  for (std::optional<Message>& answer : answers) {
    if (!answer)
      throw Failure(Failure::Kind::kRemote, members_[questions[messages.size()].member].name +
                                                " has stopped answering. Check that it is up, or raise --timeout");
    messages.push_back(std::move(*answer));
  }
  return messages;
}

std::optional<Message> AgentPool::takeAnswer(size_t member) {
  Child& child = *members_[member].child;
  try {
    if (const std::optional<std::string> line = takeLine(child.output())) return decodeLine(*line);
  } catch (const Failure& failure) {
    throw nonsenseFrom(member, failure.what());
  }
  if (!child.outputEnded()) return std::nullopt;
  const int status = child.awaitStatus(kTimeToEnd).value_or(0);
  std::string words = child.lastWords();
  if (words.empty()) words = format("status %d", status);
  throw Failure(Failure::Kind::kRemote, "the connection to " + members_[member].name + " has ended (" + words +
                                            "). Check that it is up, and try again");
}

Failure AgentPool::nonsenseFrom(size_t member, const std::string& what) const {
  return {Failure::Kind::kRemote,
          members_[member].name + " sent something that is not an answer: " + what + ". Fix: " + kQuietLogin};
}

Failure AgentPool::unexpected(size_t member, const Message& message) const {
  if (const auto* refusal = std::get_if<Refusal>(&message))
    return {Failure::Kind::kRemote, "on " + members_[member].name + ", " + refusal->why};
  return nonsenseFrom(member, "a message out of turn");
}

void AgentPool::pause(Duration duration) {
  serveUntil(SteadyClock().now() + duration, [] { return false; });
}

bool AgentPool::serveUntil(Time deadline, const std::function<bool()>& done) {
  while (!done()) {
    const Time now = SteadyClock().now();
    if (now >= deadline) return false;
    const bool beat = now >= nextHeartbeat_;
    if (beat) nextHeartbeat_ = now + kHeartbeatGap;

    std::vector<pollfd> watches;
    for (Member& member : members_) {
      if (beat && !member.version.empty()) member.child->send("\n");
      member.child->addWatches(watches);
    }
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::min(deadline, nextHeartbeat_) - now);
    poll(watches.data(), watches.size(), static_cast<int>(wait.count()));
    for (size_t index = 0; index < members_.size(); index++) {
      members_[index].child->serve();
      if (members_[index].child->output().size() > 2 * kMaxLineBytes) throw nonsenseFrom(index, "endless output");
    }
  }
  return true;
}

}  // namespace spark::cluster
