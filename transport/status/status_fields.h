// The members of a status, in the order in which they travel.
#pragma once

#include "transport/control/summary_fields.h"
#include "transport/status.h"

namespace spark::inline status {

constexpr PathStatus::State lastValue(PathStatus::State) { return PathStatus::State::kLost; }
constexpr OpenRequest::Awaits lastValue(OpenRequest::Awaits) { return OpenRequest::Awaits::kRails; }

inline auto fields(PathStatus& m) { return std::tie(m.candidate, m.state, m.evidence, m.halfName); }
inline auto fields(Carried& m) { return std::tie(m.half, m.sent, m.received); }
inline auto fields(OpenRequest& m) { return std::tie(m.sending, m.message, m.bytes, m.age, m.awaits); }
inline auto fields(PeerStatus& m) {
  return std::tie(m.id, m.host, m.linkUp, m.settled, m.onTcp, m.paths, m.relays, m.carried, m.connections, m.failure,
                  m.recoveries, m.resent, m.oldest);
}
inline auto fields(Forwarded& m) { return std::tie(m.from, m.to, m.connections, m.bytes, m.bufferBytes); }
inline auto fields(StateChange& m) { return std::tie(m.ago, m.line); }

}  // namespace spark::inline status
