#include "tests/fabric/engine/memory/allocation_failer.h"

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <new>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "tests/support/subprocess.h"

namespace spark::fabric {
namespace {

enum class Code { kOther, kModel, kHelperThread, kEngine };

AllocationFailer* active = nullptr;

Code codeNamed(const std::string& name) {
  if (name.starts_with("spark::fabric::Process::run(")) return Code::kHelperThread;
  if (name.find("spark::fabric::") != std::string::npos) return Code::kModel;
  const bool shipped = name.starts_with("spark::engine::Engine") || name.starts_with("spark::os::PosixNetwork") ||
                       name.starts_with("spark::relay::Mesh");
  return shipped ? Code::kEngine : Code::kOther;
}

// By the address at which each function begins. The program exports none, so dladdr cannot name them.
std::map<uintptr_t, Code> readFunctions() {
  Dl_info program{};
  dladdr(&active, &program);
  const support::Ending listing =
      support::Subprocess({"nm", "--demangle", "--defined-only", std::filesystem::read_symlink("/proc/self/exe")})
          .wait();
  if (listing.status != 0) throw std::runtime_error("nm, of the package binutils, has failed: " + listing.errors);
  std::map<uintptr_t, Code> functions{{0, Code::kOther}};
  std::istringstream lines(listing.output);
  uintptr_t offset = 0;
  char type = 0;
  for (std::string name; std::getline(lines >> std::hex >> offset >> type >> std::ws, name);)
    functions[reinterpret_cast<uintptr_t>(program.dli_fbase) + offset] =
        type == 't' || type == 'T' || type == 'W' ? codeNamed(name) : Code::kOther;
  return functions;
}

Code codeAt(void* returnAddress) {
  static const std::map<uintptr_t, Code> functions = readFunctions();
  return std::prev(functions.lower_bound(reinterpret_cast<uintptr_t>(returnAddress)))->second;
}

// The frames up to the model's first, or none unless the engine or one of its jobs is what allocates.
std::vector<void*> engineFrames(const void* callerOfNew) {
  std::array<void*, 64> stack{};
  void** const end = stack.data() + backtrace(stack.data(), stack.size());
  void** const begin = std::find(stack.data(), end, callerOfNew);
  void** const model = std::find_if(
      begin, end, [](void* frame) { return codeAt(frame) == Code::kModel || codeAt(frame) == Code::kHelperThread; });
  const bool inJob = model != begin && model != end && codeAt(*model) == Code::kHelperThread;
  const bool inEngine = std::any_of(begin, model, [](void* frame) { return codeAt(frame) == Code::kEngine; });
  std::vector<void*> frames(begin, inJob || inEngine ? model : begin);
  return frames;
}

}  // namespace

AllocationFailer::AllocationFailer(Refusal refusal, uint64_t first) : refusal_(refusal), first_(first) {
  codeAt(this);  // reading the functions allocates, and only the first time
  active = this;
}

AllocationFailer::~AllocationFailer() { active = nullptr; }

std::vector<AllocationFailer::Site> AllocationFailer::sites() const {
  std::vector<Site> all;
  for (const auto& [frames, site] : sites_) all.push_back(site);
  std::ranges::sort(all, {}, &Site::first);
  return all;
}

// Spares most allocations the walk of their stack, which is slow.
bool AllocationFailer::mayRefuse(const void* callerOfNew) const {
  constexpr size_t kSeveral = 8;
  if (refused_ == 0) return true;
  if (refusal_ == Refusal::kWholeSite) return callerOfNew == firstRefused_.front();
  return refusal_ == Refusal::kSeveral && refused_ < kSeveral;
}

bool AllocationFailer::refusesNext(const void* callerOfNew) {
  const uint64_t number = count_++;
  if (number < first_ || !mayRefuse(callerOfNew)) return false;
  const std::vector<void*> frames = engineFrames(callerOfNew);
  if (frames.empty()) return false;
  if (refusal_ == Refusal::kNone) {
    sites_.try_emplace(frames, Site{.first = number}).first->second.last = number;
    return false;
  }
  if (refused_ == 0) firstRefused_ = frames;
  if (refusal_ == Refusal::kWholeSite && frames != firstRefused_) return false;
  refused_++;
  return true;
}

bool runsOutAt(uint64_t allocation, const std::function<void()>& action) {
  const AllocationFailer failer(AllocationFailer::Refusal::kOne, allocation);
  try {
    action();
  } catch (const std::bad_alloc&) {
    return true;
  }
  return false;
}

}  // namespace spark::fabric

void* operator new(size_t bytes) {
  // The failer's own allocations are not counted.
  spark::fabric::AllocationFailer* const failer = std::exchange(spark::fabric::active, nullptr);
  const bool refused = failer != nullptr && failer->refusesNext(__builtin_return_address(0));
  spark::fabric::active = failer;
  void* const memory = refused ? nullptr : std::malloc(std::max<size_t>(bytes, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(bytes); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
