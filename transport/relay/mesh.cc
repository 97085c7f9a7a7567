#include "transport/relay/mesh.h"

#include <algorithm>
#include <utility>

namespace spark::inline relay {
namespace {

// Long enough for adverts to go round, so that a ring that loses a cable does not move to TCP first.
constexpr Duration kTimeToSpread = 300ms;
// A stopped process forwards nothing, although its NIC still acknowledges.
constexpr Duration kSilentAfter = 2s;
constexpr Duration kRedialGap = 10s;
constexpr Duration kForgottenAfter = 1min;

}  // namespace

void Mesh::seek(TrafficClass trafficClass) {
  if (!context_.settings.relay || areas_.size() == Routing::kMaxTrafficClasses) return;
  if (areas_.try_emplace(trafficClass, Area{.quietUntil = context_.loop.now() + kTimeToSpread}).second)
    context_.loop.repeatWithin(0s);
}

void Mesh::handle(ProcessId from, const Advert& advert) {
  seek(advert.trafficClass);
  const ProcessId id = advert.origin.id;
  const auto area = areas_.find(advert.trafficClass);
  if (area == areas_.end() || id == context_.self.id) return;
  const auto known = area->second.adverts.find(id);
  if (known != area->second.adverts.end() && known->second.sequence >= advert.sequence) return;
  if (!members_.contains(id) && members_.size() + 1 == kMaxRelayingProcesses) {
    const auto absent = std::ranges::find_if(members_, [](const auto& entry) {
      return entry.second.state == Member::State::kAbsent && !entry.second.dialAt;
    });
    if (absent == members_.end()) return;
    forget(absent->first);
  }

  // Each is copied first, so that running out of memory leaves no half of an advert to be passed on.
  Advert latest = advert;
  Member& member = members_[id];
  member.latest = std::move(latest);
  if (member.state == Member::State::kAbsent) member.dialAt = context_.loop.now();
  area->second.adverts.insert_or_assign(id, Advert(advert));
  area->second.changed = true;
  flood(area->second, advert, from);
}

void Mesh::flood(const Area& area, const Advert& advert, ProcessId from) {
  for (const ProcessId id : area.told)
    if (Peer* peer = livePeer(id); peer != nullptr && id != from && id != advert.origin.id) peer->link().send(advert);
  context_.loop.repeatWithin(0s);
}

void Mesh::serve() {
  mostPeers_ = std::max(mostPeers_, peers_.size());
  for (auto& [id, member] : members_) watch(id, member);
  forgetTheLongAbsent();
  for (auto& [trafficClass, area] : areas_) {
    for (const auto& [id, advert] : area.adverts)
      if (Peer* peer = livePeer(id); peer != nullptr && area.adverts.size() > 2) peer->keepFor(trafficClass);
    advertise(trafficClass, area);
    tellNewPeers(area);
    if (area.quietUntil && context_.loop.reachedOrWakeAt(*area.quietUntil)) {
      area.quietUntil.reset();
      area.changed = true;
    }
    if (!std::exchange(area.changed, false)) continue;
    for (auto& [id, peer] : peers_)
      if (peer.greeted()) peer.noteWaysChanged(trafficClass);
    context_.loop.repeatWithin(0s);
  }
}

void Mesh::advertiseAgain() {
  for (auto& [trafficClass, area] : areas_) {
    area.told.clear();
    area.changed = true;
  }
}

void Mesh::watch(ProcessId id, Member& member) {
  using State = Member::State;
  const Time now = context_.loop.now();
  Peer* peer = livePeer(id);
  if (peer == nullptr && member.state == State::kAbsent) {
    // One that others still reach may only have been out of our reach.
    if (!member.dialAt && now - member.since >= kRedialGap && isListed(id)) member.dialAt = now;
    if (member.dialAt && !peers_.contains(id)) peer = meet_(id);
  }
  member.dialAt.reset();
  if (peer == nullptr) return setState(member, State::kAbsent);
  if (member.state == State::kAbsent) peer->learn(member.latest.origin, member.latest.name, member.latest.addresses);

  if (peer->liveness() == Liveness::kUp) return setState(member, State::kAnswering);
  if (member.mayRelay() || member.state == State::kAbsent) setState(member, State::kInDoubt);
  if (peer->liveness() == Liveness::kHungUp || context_.loop.reachedOrWakeAt(member.since + kSilentAfter))
    setState(member, State::kSilent);
}

void Mesh::setState(Member& member, Member::State state) {
  if (member.state == state) return;
  const bool couldRelay = member.mayRelay();
  member.state = state;
  member.since = context_.loop.now();
  if (member.mayRelay() != couldRelay)
    for (auto& [trafficClass, area] : areas_) area.changed = true;
}

bool Mesh::isListed(ProcessId id) const {
  for (const auto& [trafficClass, area] : areas_)
    for (const auto& [origin, advert] : area.adverts)
      if (livePeer(origin) != nullptr && std::ranges::count(advert.neighbours, id) > 0) return true;
  return false;
}

void Mesh::forgetTheLongAbsent() {
  const auto gone = std::ranges::find_if(members_, [&](const auto& entry) {
    return entry.second.state == Member::State::kAbsent && context_.loop.now() - entry.second.since >= kForgottenAfter;
  });
  if (gone != members_.end()) forget(gone->first);
}

void Mesh::forget(ProcessId id) {
  members_.erase(id);
  for (auto& [trafficClass, area] : areas_) area.adverts.erase(id);
}

void Mesh::advertise(TrafficClass trafficClass, Area& area) {
  std::vector<ProcessId> neighbours;
  for (const auto& [id, advert] : area.adverts)
    if (const Peer* peer = livePeer(id); peer != nullptr && peer->hasPathIn(trafficClass)) neighbours.push_back(id);
  Advert& ours = area.adverts[context_.self.id];
  if (ours.sequence != 0 && ours.neighbours == neighbours) return;

  const HostSummary& host = context_.local.summary();
  ours = {trafficClass, context_.self, ours.sequence + 1, host.name, addressesOf(host.contacts), std::move(neighbours)};
  area.changed = true;
  flood(area, ours, context_.self.id);
}

void Mesh::tellNewPeers(Area& area) {
  std::erase_if(area.told, [&](ProcessId id) { return livePeer(id) == nullptr; });
  for (auto& [id, peer] : peers_) {
    if (!peer.greeted() || (id | kSelfBit) == (context_.self.id | kSelfBit) || !area.told.insert(id).second) continue;
    for (const auto& [origin, advert] : area.adverts)
      if (origin == context_.self.id || (origin != id && livePeer(origin) != nullptr)) peer.link().send(advert);
    context_.loop.repeatWithin(0s);
  }
}

// With a single peer there is nobody to be in the middle.
bool Mesh::justBegan(TrafficClass trafficClass) const {
  const auto area = areas_.find(trafficClass);
  return area != areas_.end() && area->second.quietUntil && peers_.size() > 1;
}

Via Mesh::wayTo(ProcessId peer, TrafficClass trafficClass, size_t turn, const std::set<ProcessId>& avoided) const {
  const auto area = areas_.find(trafficClass);
  if (area == areas_.end()) return {};
  Neighbours neighbours;
  for (const auto& [id, advert] : area->second.adverts) {
    const bool isAnEnd = id == context_.self.id || id == peer;
    // One that has only just been heard of has yet to be dialled.
    const auto mayRelay = [](const Member& member) { return member.mayRelay() || member.dialAt; };
    if (isAnEnd || (mayRelay(members_.at(id)) && !avoided.contains(id)))
      neighbours[id] = {advert.neighbours.begin(), advert.neighbours.end()};
  }
  return chooseWay(neighbours, context_.self.id, peer, turn);
}

void Mesh::checkOn(const Via& via) {
  for (const ProcessId id : via) {
    Peer* peer = livePeer(id);
    if (peer == nullptr) continue;
    peer->link().ping();
    peer->link().flush();
  }
}

std::string Mesh::nameOf(ProcessId id) const {
  const auto member = members_.find(id);
  return member != members_.end() ? member->second.latest.name : "a rank that has gone";
}

Hop Mesh::openNextHop(TrafficClass trafficClass, const Pipe& pipe) {
  const ProcessId next = *std::next(std::ranges::find(pipe.route, context_.self.id));
  Peer* peer = livePeer(next);
  if (peer == nullptr || !peer->hasPathIn(trafficClass))
    throw Failure(ending::hopLost(context_.local.summary().name, nameOf(next)).failure);
  return Hop(&peer->openHop(trafficClass, pipe));
}

Peer* Mesh::livePeer(ProcessId id) const {
  const auto found = peers_.find(id);
  return id == context_.self.id || found == peers_.end() || found->second.ended() ? nullptr : &found->second;
}

}  // namespace spark::inline relay
