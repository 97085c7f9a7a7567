// What the traffic to one peer runs on at present.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "transport/paths/route.h"

namespace spark::inline peer {

// What carries one traffic class.
struct Carriage {
  TrafficClass trafficClass = 0;
  Verdict verdict = Verdict::kSearching;
  Route::Kind kind = Route::Kind::kNone;
  std::vector<Candidate> paths;
  std::vector<std::string> relays;  // the middle hosts of each way
  bool fewerThanBefore = false;

  bool operator==(const Carriage&) const = default;
};

// The worst that some connection has been running on for a while, although its class has more.
enum class Lag : uint8_t { kNone, kOnOneHalf, kRelayed, kOnTcp };

struct Situation {
  std::vector<Carriage> classes;
  std::optional<Contact> workingTcp;  // where a class is on TCP
  bool linkLost = false;
  Lag lag = Lag::kNone;

  bool has(Route::Kind kind) const;
  bool degraded() const;
  // Something has come back, and nothing has got worse.
  bool betterThan(const Situation& before) const;
  // " in traffic class 106"; nothing where naming them would tell the user nothing.
  std::string nameClasses(const std::set<TrafficClass>& some) const;
  bool operator==(const Situation&) const = default;
};

}  // namespace spark::inline peer
