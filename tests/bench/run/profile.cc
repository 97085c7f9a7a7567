#include "tests/bench/run/profile.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace spark::bench {
namespace {

struct Call {
  std::string caller, callee;  // object files
  std::string function;
  double count = 0;
  double instructions = 0;  // with everything below
  double systemCalls = 0;
};

bool holds(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }
bool isTransport(const std::string& object) { return holds(object.substr(object.rfind('/') + 1), "libnccl"); }

bool allocates(const std::string& function) {
  constexpr std::array kAllocators{"malloc", "calloc", "realloc", "aligned_alloc", "posix_memalign", "operator new"};
  return std::any_of(kAllocators.begin(), kAllocators.end(),
                     [&](const char* name) { return function.starts_with(name); });
}

void add(Profile& profile, const Call& call) {
  const bool enters = !isTransport(call.caller) && isTransport(call.callee);
  const bool leaves = isTransport(call.caller) && !isTransport(call.callee);
  const bool toVerbs = leaves && holds(call.callee, "libibverbs");
  const int sign = enters ? 1 : toVerbs ? -1 : 0;
  profile.instructions += sign * call.instructions;
  // Callgrind charges the end of another thread's system call to whatever ran last. A real one goes through libc.
  if (leaves && !toVerbs) profile.systemCalls += call.systemCalls;
  if (leaves && allocates(call.function)) profile.allocations += call.count;
  if (toVerbs && holds(call.function, "postSend")) profile.doorbells += call.count;
  if (toVerbs && holds(call.function, "postReceive")) profile.receivePosts += call.count;
  if (toVerbs && holds(call.function, "pollCq")) profile.polls += call.count;
}

}  // namespace

Profile readProfile(const std::string& path) {
  std::ifstream file(path);
  Profile profile;
  Call call;
  for (std::string line; std::getline(file, line);) {
    const std::string value = line.substr(line.find('=') + 1);
    if (line.starts_with("ob=")) call.caller = call.callee = value;
    if (line.starts_with("cob=")) call.callee = value;
    if (line.starts_with("cfn=")) call.function = value;
    if (!line.starts_with("calls=")) continue;
    call.count = std::stod(value);
    // The next line has the position and then the costs, without any zeros at its end.
    std::getline(file, line);
    std::string position;
    std::istringstream(line + " 0 0") >> position >> call.instructions >> call.systemCalls;
    add(profile, call);
    call.callee = call.caller;
  }
  if (profile.instructions <= 0) throw std::runtime_error(path + " shows no call into a transport");
  return profile;
}

}  // namespace spark::bench
