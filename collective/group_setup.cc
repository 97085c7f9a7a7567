#include "collective/group_setup.h"

#include "spark/failure.h"
#include "spark/text.h"
#include "transport/control/handle.h"

namespace spark::inline collective {
namespace {

// A ring's channels fill both halves together. Here one message is alone on its port, so it is cut sooner.
constexpr size_t kStripeThreshold = 32 << 10;

Failure linkChanged() { return {Failure::Kind::kRemote, "a link changed while the ranks were connecting"}; }

}  // namespace

GroupSetup::GroupSetup(EngineOwner& transport, ListenerId listener, std::vector<HandleBytes> handles, size_t rank,
                       int trafficClass, Time now)
    : transport_(transport),
      listener_(listener),
      handles_(std::move(handles)),
      trafficClass_(trafficClass),
      deadline_(now + kPatience),
      group_{.rank = rank} {
  if (ranks() < kLeastCollNetRanks || ranks() > kMostCollNetRanks || rank >= ranks())
    throw Failure(Failure::Kind::kUsage, format("it needs %zu to %zu hosts, and there are %zu", kLeastCollNetRanks,
                                                kMostCollNetRanks, ranks()));
  for (const HandleBytes& handle : handles_) {
    if (handle == HandleBytes{})
      throw Failure(Failure::Kind::kRemote, Warning(Cause::kPeerFailed, "another rank could not start it",
                                                    "see that rank's log for the cause"));
    group_.hosts.push_back(decodeHandle(handle).hostName);
  }
  group_.pages = mapPages(bytesOfPages());
  unanswered_ = static_cast<RankSet>(((1U << ranks()) - 1) & ~only(rank));
}

std::optional<Group> GroupSetup::advance(Time now) {
  if (stage_ == Stage::kConnecting) connectToAll();
  if (stage_ != Stage::kSharing) acceptNeighbours();
  if (stage_ == Stage::kConnecting && unanswered_ == 0) stage_ = Stage::kGreeting;
  if (stage_ == Stage::kGreeting && exchangeGreetings()) {
    // A caller that has not greeted took this rank for no neighbour.
    std::erase_if(incoming_, [](const Conversation& each) { return each.state != Conversation::State::kDone; });
    if (incoming_.size() != outgoing_.size()) throw linkChanged();
    for (auto& [rank, conversation] : outgoing_) conversation.state = Conversation::State::kToPost;
    for (Conversation& conversation : incoming_) conversation.state = Conversation::State::kToPost;
    stage_ = Stage::kSharing;
  }
  if (stage_ == Stage::kSharing && exchangeGreetings()) {
    keepScheduled();
    stage_ = Stage::kForwarding;
  }
  if (stage_ == Stage::kForwarding && connectForwarding()) return std::move(group_);
  if (now < deadline_) return std::nullopt;
  throw Failure(Failure::Kind::kRemote,
                format("%s did not answer within %s", awaited().c_str(), inSeconds(kPatience).c_str()));
}

GroupSetup::Conversation GroupSetup::beginConversation(Link link) {
  if (greetingsUsed_ == kMostGreetings) throw Failure(Failure::Kind::kRemote, "too many ranks connected to this one");
  link.pages = transport_.registerMemory(link.connection.get(), group_.pages.get(), bytesOfPages());
  auto* const greetings =
      reinterpret_cast<Greeting*>(static_cast<std::byte*>(group_.pages.get()) + Group::bytesOfSlots(ranks()));
  return {std::move(link), greetings + greetingsUsed_++};
}

// Homes alternate with the distance between ranks, so both PCIe links share what a rank sends and what it receives.
Connection* GroupSetup::connect(size_t rank) {
  return transport_.connect(handles_[rank], {.owner = owner(),
                                             .trafficClass = trafficClass_,
                                             .earlierToHandle = (rank + ranks() - group_.rank) % ranks(),
                                             .stripeThreshold = kStripeThreshold});
}

void GroupSetup::connectToAll() {
  for (size_t rank = 0; rank < ranks(); rank++) {
    if ((unanswered_ & only(rank)) == 0) continue;
    Link link;
    try {
      link = own(connect(rank));
      if (!link.connection) continue;
    } catch (const Failure& failure) {
      // Across a ring there may be no way at all, and none is needed.
      if (refusal_.empty()) refusal_ = failure.warning().problem;
    }
    unanswered_ &= static_cast<RankSet>(~only(rank));
    if (!link.connection || !transport_.isDirect(link.connection.get())) continue;
    known_[group_.rank] |= only(rank);
    outgoing_.emplace(rank, beginConversation(std::move(link)));
  }
}

void GroupSetup::acceptNeighbours() {
  Link link;
  try {
    link = own(transport_.accept(listener_));
  } catch (const Failure& failure) {
    if (refusal_.empty()) refusal_ = failure.warning().problem;
  }
  if (link.connection && transport_.isDirect(link.connection.get()))
    incoming_.push_back(beginConversation(std::move(link)));
}

bool GroupSetup::converse(Conversation& conversation, bool sending, const Greeting& ours) {
  using State = Conversation::State;
  if (conversation.state == State::kToPost) {
    const Link& link = conversation.link;
    if (sending) *conversation.greeting = ours;
    conversation.request = sending ? postSend(*link.connection, conversation.greeting, sizeof ours, link.pages)
                                   : postReceive(*link.connection, conversation.greeting, sizeof ours, link.pages);
    if (conversation.request != nullptr) conversation.state = State::kPosted;
  }
  if (size_t bytes = 0; conversation.state == State::kPosted && testRequest(*conversation.request, bytes)) {
    conversation.state = State::kDone;
    conversation.link.greetings++;
  }
  return conversation.state == State::kDone;
}

void GroupSetup::hear(const Conversation& conversation) {
  const Greeting& theirs = *conversation.greeting;
  if (theirs.rank >= ranks() || (neighbours() & only(theirs.rank)) == 0) throw linkChanged();
  for (size_t rank = 0; rank < ranks(); rank++)
    if (known_[rank] == 0) known_[rank] = theirs.adjacency[rank];
}

// True once every neighbour has had a greeting, and given one.
bool GroupSetup::exchangeGreetings() {
  const Greeting ours{static_cast<uint8_t>(group_.rank), known_};
  size_t sent = 0;
  for (auto& [rank, conversation] : outgoing_) sent += converse(conversation, true, ours) ? 1 : 0;
  RankSet heard = 0;
  for (Conversation& conversation : incoming_) {
    if (!converse(conversation, false, ours)) continue;
    hear(conversation);
    heard |= only(conversation.greeting->rank);
  }
  unanswered_ = neighbours() & static_cast<RankSet>(~heard);
  return sent == outgoing_.size() && unanswered_ == 0;
}

void GroupSetup::keepScheduled() {
  schedule_ = scheduleFor(known_, ranks(), group_.rank);
  if (!schedule_)
    throw Failure(
        Failure::Kind::kUsage,
        format("it needs a switch, a triangle or a ring of four, and of these %zu hosts %s has an RDMA link to %s%s",
               ranks(), group_.hosts[group_.rank].c_str(), hostsIn(neighbours()).c_str(),
               neighbours() != 0 || refusal_.empty() ? "" : (" (" + refusal_ + ")").c_str()));
  for (auto& [rank, conversation] : outgoing_)
    if ((schedule_->neighbours & only(rank)) != 0)
      group_.outgoing.push_back({group_.rank, std::move(conversation.link)});
  for (Conversation& conversation : incoming_)
    if (const size_t rank = conversation.greeting->rank; (schedule_->neighbours & only(rank)) != 0)
      group_.incoming.push_back({rank, std::move(conversation.link)});
  outgoing_.clear();
  incoming_.clear();
}

// It has a connection of its own, so that a piece which must wait for the first round holds up no other.
bool GroupSetup::connectForwarding() {
  if (!schedule_->forwarding) return true;
  const auto [previous, next, opposite] = *schedule_->forwarding;
  if (outgoing_.empty())
    if (Link link = own(connect(next)); link.connection) outgoing_.emplace(next, beginConversation(std::move(link)));

  const Greeting ours{static_cast<uint8_t>(group_.rank), known_};
  const bool sent = !outgoing_.empty() && converse(outgoing_.at(next), true, ours);
  const bool heard = !incoming_.empty() && converse(incoming_.front(), false, ours);
  unanswered_ = (sent ? 0 : only(next)) | (heard ? 0 : only(previous));
  if (unanswered_ != 0) return false;
  if (incoming_.front().greeting->rank != previous) throw linkChanged();
  group_.outgoing.push_back({previous, std::move(outgoing_.at(next).link)});
  group_.incoming.push_back({opposite, std::move(incoming_.front().link)});
  return true;
}

std::string GroupSetup::hostsIn(RankSet set) const {
  std::vector<std::string> names;
  for (size_t rank = 0; rank < ranks(); rank++)
    if ((set & only(rank)) != 0) names.push_back(group_.hosts[rank]);
  return names.empty() ? "none" : join(names, ", ");
}

std::string GroupSetup::awaited() const { return unanswered_ != 0 ? hostsIn(unanswered_) : "a neighbour"; }

}  // namespace spark::inline collective
