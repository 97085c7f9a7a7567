#include "tools/top/top_reader.h"

#include <fstream>
#include <sstream>

#include "spark/failure.h"
#include "topology/linux_host.h"
#include "topology/wording.h"

namespace spark::inline tools {

// A job can be watched without libibverbs; only the NIC's counters are then missing.
TopReader::TopReader() {
  try {
    verbs_ = loadSystemVerbs();
  } catch (const Failure&) {
    verbs_ = nullptr;
  }
}

TopReading TopReader::read() {
  std::ifstream file("/proc/net/unix");
  if (!file) throw Failure(Failure::Kind::kSystem, "cannot read /proc/net/unix, which lists the jobs. Mount /proc");
  std::ostringstream sockets;
  sockets << file.rdbuf();

  LinuxHost host(verbs_.get(), "");
  const HostSnapshot snapshot = host.snapshot();
  TopReading reading{snapshot.name, askProcesses(listeningIds(sockets.str()), kAnswerTime)};
  for (const HalfInfo& half : snapshot.halves)
    if (half.state == HalfInfo::State::kActive)
      reading.halves.push_back({halfName(half), half.key(), host.counters(half)});
  return reading;
}

}  // namespace spark::inline tools
