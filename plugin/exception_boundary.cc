#include "plugin/exception_boundary.h"

#include <new>

#include "plugin/process.h"
#include "spark/shortage.h"

namespace spark::inline plugin {
namespace {

using nccl::Result;

Result resultFor(Failure::Kind kind) {
  switch (kind) {
    case Failure::Kind::kUsage: return Result::kInvalidUsage;
    case Failure::Kind::kRemote: return Result::kRemoteError;
    case Failure::Kind::kShortage:
    case Failure::Kind::kSystem: break;
  }
  return Result::kSystemError;
}

// An error that may end the job always says where to look next.
Warning warningFor(const Failure& failure) {
  Warning warning = failure.warning();
  if (!warning.fix.empty()) return warning;
  switch (failure.kind()) {
    case Failure::Kind::kUsage: warning.fix = "if the job's settings do not explain it, report it as a bug"; break;
    case Failure::Kind::kRemote: warning.fix = "see the other ranks' logs for the cause"; break;
    case Failure::Kind::kSystem:
    case Failure::Kind::kShortage: warning.fix = "run spark-net doctor, and read the kernel's log (dmesg)"; break;
  }
  return warning;
}

// Making the warning takes memory, so that happens in here.
template <class MakeWarning>
Result report(Result result, MakeWarning makeWarning) noexcept {
  try {
    Process::get().log().alertOnce(makeWarning());
  } catch (...) {
    alertOutOfMemory();
  }
  return result;
}

}  // namespace

Result reportCurrentException() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return report(resultFor(failure.kind()), [&] { return warningFor(failure); });
  } catch (const std::bad_alloc&) {
    return report(Result::kSystemError, [] { return outOfMemory().warning(); });
  } catch (const std::exception& error) {
    return report(Result::kInternalError, [&] { return internalError(error.what()); });
  } catch (...) {
    return report(Result::kInternalError, [] { return internalError("an unknown exception"); });
  }
}

}  // namespace spark::inline plugin
