// An agent on each host, this one included, for as long as this object lives.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "spark/failure.h"
#include "tools/cluster/access.h"
#include "tools/cluster/child.h"
#include "tools/cluster/protocol.h"

namespace spark::cluster {

class AgentPool {
 public:
  struct Member {
    std::string given;  // as the user named it; empty for this host if it was not named
    std::string name;   // its own, unless that is not unique
    bool local = false;
    std::string version;
    Description description;
    std::unique_ptr<Child> child;
  };
  struct Question {
    size_t member = 0;
    Message request;
  };

  // The members are in the order of `hosts`, after this host if that is not among them. `program` is spark-net.
  // Throws Failure for bad usage, and if this host's own agent fails.
  AgentPool(const Access& access, const std::vector<std::string>& hosts, const std::string& program);
  ~AgentPool();

  const std::vector<Member>& members() const { return members_; }
  // The hosts whose agents did not start.
  const std::vector<Finding>& absences() const { return absences_; }
  // The names of this process's variables that every host was given.
  const std::vector<std::string>& passedOn() const { return passedOn_; }

  // Asks all at once, each member at most once, and allows them `work` beyond the timeout. Throws Failure.
  template <class Answer>
  std::vector<Answer> ask(const std::vector<Question>& questions, Duration work = 0s) {
    std::vector<Answer> answers;
    for (Message& message : exchange(questions, work)) {
      if (!std::holds_alternative<Answer>(message)) throw unexpected(questions[answers.size()].member, message);
      answers.push_back(std::get<Answer>(std::move(message)));
    }
    return answers;
  }

  template <class Answer>
  std::vector<Answer> askAll(const Message& request, Duration work = 0s) {
    std::vector<Question> questions;
    for (size_t member = 0; member < members_.size(); member++) questions.push_back({member, request});
    return ask<Answer>(questions, work);
  }

  void pause(Duration duration);
  // For an answer that makes no sense.
  Failure nonsenseFrom(size_t member, const std::string& what) const;

 private:
  void start(const Access& access, const std::vector<std::string>& hosts, const std::string& program);
  void awaitGreetings();
  std::optional<Finding> readGreeting(Member& member, size_t& noise);
  void describe();
  void mergeAndName();

  std::vector<Message> exchange(const std::vector<Question>& questions, Duration work);
  std::optional<Message> takeAnswer(size_t member);
  Failure unexpected(size_t member, const Message& message) const;
  // Keeps the agents alive meanwhile. False if the deadline came first.
  bool serveUntil(Time deadline, const std::function<bool()>& done);

  Duration timeout_{};
  Time nextHeartbeat_{};
  std::vector<Member> members_;
  std::vector<Finding> absences_;
  std::vector<std::string> passedOn_;
};

// The file of the running program.
std::string ownProgram();

}  // namespace spark::cluster
