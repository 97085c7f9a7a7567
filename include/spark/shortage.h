// Tells a process that has run out of something from a fault of the network, and names the limit to raise.
#pragma once

#include <cerrno>
#include <string>

#include "spark/failure.h"
#include "spark/text.h"

namespace spark {

inline constexpr const char* kOutOfMemory = "the process is out of memory";
inline constexpr const char* kMemoryRemedy =
    "free some memory, or raise the memory limit (ulimit -v, or docker --memory)";

// Null unless the error is a shortage.
inline const char* remedyForShortage(int error) {
  switch (error) {
    case EMFILE: return "raise the limit on open files (ulimit -n, or docker --ulimit nofile)";
    case ENFILE: return "raise the host's limit on open files (sysctl fs.file-max)";
    case ENOBUFS:
    case ENOMEM: return kMemoryRemedy;
    default: return nullptr;
  }
}

// "cannot open a listener: Too many open files. Fix: raise the limit..."
inline Failure systemFailure(const std::string& what, int error) {
  const std::string text = what + ": " + errorText(error);
  const char* remedy = remedyForShortage(error);
  if (remedy == nullptr) return {Failure::Kind::kSystem, text, error};
  return {Failure::Kind::kShortage, Warning(Cause::kOutOfResources, text, remedy), error};
}

// For callers to which any other error means that the thing is absent.
inline void throwIfShortage(const std::string& what, int error) {
  if (remedyForShortage(error) != nullptr) throw systemFailure(what, error);
}

// For std::bad_alloc.
inline Failure outOfMemory() {
  return {Failure::Kind::kShortage, Warning(Cause::kOutOfResources, kOutOfMemory, kMemoryRemedy), ENOMEM};
}

}  // namespace spark
