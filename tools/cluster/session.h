// One of an agent's transports, which sees the part of the host that its plan names.
#pragma once

#include <bit>
#include <mutex>
#include <optional>
#include <vector>

#include "tools/cluster/traffic.h"
#include "transport/transport.h"

namespace spark::cluster {

// Leaves in the snapshot what the plan names.
void narrow(HostSnapshot& host, const SessionPlan& plan);

class Session final : private Log {
 public:
  // `halves` are all of this host's.
  Session(const Settings& settings, const SessionPlan& plan, std::vector<HalfInfo> halves);

  SessionHandle handle() const { return std::bit_cast<SessionHandle>(handle_); }

  // Starts to probe these sessions too, and tells what is known so far.
  SessionResults look(const std::vector<SessionHandle>& others);

  // Called until it has a result.
  std::optional<JoinedSession> join(const SessionHandle& other);

  // `host` supplies the counters.
  Outcome run(const Run& run, Host& host);

 private:
  struct Call {
    HandleBytes handle{};
    bool over = false;
    std::string refusal;
  };

  void info(const std::string& /*line*/) override {}
  void alert(const Warning& warning) override;

  void provide(Way& way, std::vector<uint64_t>& memory, size_t words);
  HalfCounters count(Host& host) const;
  std::vector<HalfBytes> bytesSent();

  std::mutex alertsMutex_;
  std::vector<std::string> alerts_;
  std::vector<uint64_t> sendMemory_;  // before the transport, which may use them until it is gone
  std::vector<uint64_t> receiveMemory_;
  Transport transport_;
  HandleBytes handle_{};
  ListenerId listener_ = 0;
  std::vector<Call> calls_;
  Way out_;
  Way in_;
  std::vector<HalfInfo> halves_;  // once joined, only those in use
  bool usable_ = false;
};

}  // namespace spark::cluster
