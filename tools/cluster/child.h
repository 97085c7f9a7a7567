// A program that this process talks to, and that does not outlive it.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "spark/clock.h"
#include "spark/owned_descriptor.h"

namespace spark::cluster {

class Child {
 public:
  // Throws Failure if the program cannot be run.
  explicit Child(std::vector<std::string> words);
  // Kills it, if it has not ended.
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  void send(const std::string& text) { unsent_ += text; }
  void closeInput();

  void addWatches(std::vector<pollfd>& watches) const;
  // Moves what bytes it can, without blocking.
  void serve();

  std::string& output() { return output_; }
  bool outputEnded() const { return outputEnded_; }
  // The last lines of its standard error, as one printable line.
  std::string lastWords() const;
  // Waits that long at most. A signal gives 128 plus its number.
  std::optional<int> awaitStatus(Duration patience);

 private:
  static void connect(OwnedDescriptor& ours, OwnedDescriptor& theirs);

  OwnedDescriptor talk_;
  OwnedDescriptor errorsFrom_;
  pid_t id_ = -1;
  std::optional<int> status_;
  std::string unsent_;
  std::string output_;
  std::string errors_;
  bool outputEnded_ = false;
};

}  // namespace spark::cluster
