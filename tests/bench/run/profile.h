// What a transport's own code did, read from a callgrind profile.
#pragma once

#include <string>

namespace spark::bench {

// Everything below the calls into the transport, libc included, less everything below its calls into libibverbs.
struct Profile {
  double instructions = 0;
  double systemCalls = 0;
  double allocations = 0;
  double doorbells = 0;
  double receivePosts = 0;
  double polls = 0;
};

// The file needs uncompressed names, and the events Ir and sysCount first. The transport's file name holds "libnccl".
Profile readProfile(const std::string& path);

}  // namespace spark::bench
