#include "tests/fabric/engine/harness/flow.h"

#include <cinttypes>
#include <cstring>

#include "spark/failure.h"
#include "spark/shortage.h"
#include "spark/text.h"

namespace spark::fabric {
namespace {

constexpr uint64_t kPoison = 0xdeadbeefdeadbeef;
constexpr uint64_t kWordStep = 0x0101010101010103;
constexpr Duration kFastestPoll = 500ns;
constexpr size_t kLineBytes = 128;

}  // namespace

Flow::Flow(World& world, Rank& from, Rank& to, const Load& load)
    : sender(from),
      receiver(to),
      world_(world),
      load_(load),
      salt_(world.random.next()),
      slotWords_((load.bytes / kLineBytes + 1) * kLineBytes / sizeof(uint64_t)),
      lastArrival_(world.now()) {
  schedule(receiver, &Flow::stepReceiver);
  schedule(sender, &Flow::stepSender);
}

Flow::~Flow() {
  close(sender);
  close(receiver);
}

// Polls less often while nothing happens, so that a long wait costs few events.
void Flow::schedule(Side& side, Step step) {
  world_.after(side.gap + world_.random.upTo(side.gap / 2), [this, &side, step, alive = std::weak_ptr(alive_)] {
    if (alive.expired() || side.closed) return;
    const auto fail = [&](const Failure& failure) {
      side.error = failure.what();
      side.cause = failure.warning().cause;
      side.errorAt = world_.now();
    };
    try {
      const bool progress = !side.idle && side.rank.process.running() && (this->*step)();
      side.gap = progress ? kFastestPoll : std::min(side.gap * 5 / 4 + kFastestPoll, load_.slowestPoll);
      if (!finished(side)) schedule(side, step);
    } catch (const Failure& failure) {
      fail(failure);
    } catch (const std::bad_alloc&) {
      fail(outOfMemory());
    }
  });
}

void Flow::prepare(Side& side) {
  side.arena.assign(slots() * slotWords_, kPoison);
  side.registration =
      side.rank.registerMemory(side.connection, side.arena.data(), side.arena.size() * sizeof(uint64_t));
}

bool Flow::stepSender() {
  if (sender.connection == nullptr) {
    if (handle_ == HandleBytes{}) return false;
    sender.connection = sender.rank.connect(handle_, load_.options);
    if (sender.connection == nullptr) return false;
    prepare(sender);
  }
  const uint64_t before = sender.posted + sender.finished;
  for (size_t bytes = 0; !sender.open.empty() && testRequest(*sender.open.front(), bytes); sender.open.pop_front()) {
    if (bytes != sizeOf(sender.finished)) corrupt("a send finished with the wrong size");
    std::fill_n(slot(sender, sender.finished++), slotWords_, ~kPoison);  // the buffer is the caller's again
  }
  while (!hold && sender.posted < load_.messages && sender.open.size() < load_.window && world_.now() >= resumeAt_) {
    uint64_t* words = slot(sender, sender.posted);
    const size_t bytes = sizeOf(sender.posted);
    if (!std::exchange(filled_, true))
      for (uint64_t i = 0, word = firstWord(sender.posted); i * sizeof word < bytes; i++) words[i] = word += kWordStep;
    Request* request = postSend(*sender.connection, words, bytes, sender.registration);
    if (request == nullptr) break;
    filled_ = false;
    sender.open.push_back(request);
    if (++sender.posted % load_.window == 0) resumeAt_ = world_.now() + load_.pause;
  }
  return sender.posted + sender.finished != before;
}

bool Flow::stepReceiver() {
  if (receiver.connection == nullptr) {
    if (listener_ == 0) listener_ = receiver.rank.listen(load_.options.owner, handle_);
    receiver.connection = receiver.rank.accept(listener_);
    if (receiver.connection == nullptr) return false;
    receiver.rank.closeListener(std::exchange(listener_, 0));
    prepare(receiver);
  }
  const uint64_t before = receiver.posted + receiver.finished;
  for (size_t bytes = 0; !receiver.open.empty() && testRequest(*receiver.open.front(), bytes);
       receiver.open.pop_front())
    finishReceive(bytes);
  while (!hold && receiver.posted < load_.messages && receiver.open.size() < load_.window) {
    uint64_t* words = slot(receiver, receiver.posted);
    if (std::count(words, words + slotWords_, kPoison) != static_cast<ptrdiff_t>(slotWords_))
      corrupt("a buffer changed while no receive was open on it");
    Request* request = postReceive(*receiver.connection, words, load_.bytes, receiver.registration);
    if (request == nullptr) break;
    receiver.open.push_back(request);
    receiver.posted++;
  }
  return receiver.posted + receiver.finished != before;
}

void Flow::finishReceive(size_t bytes) {
  const uint64_t message = receiver.finished++;
  if (bytes != sizeOf(message))
    return corrupt(format("message %" PRIu64 " has %zu bytes, not %zu", message, bytes, sizeOf(message)));
  uint64_t* words = slot(receiver, message);
  uint64_t word = firstWord(message);
  for (size_t i = 0; i < slotWords_; i++) {
    word += kWordStep;
    uint64_t expected = (i + 1) * sizeof word <= bytes ? word : kPoison;
    if (i == bytes / sizeof word) std::memcpy(&expected, &word, bytes % sizeof word);
    if (std::exchange(words[i], kPoison) != expected)
      return corrupt(format("word %zu of message %" PRIu64 " is wrong", i, message));
  }
  longestStall_ = std::max(longestStall_, world_.now() - std::exchange(lastArrival_, world_.now()));
}

void Flow::observe(const PlacedWrite& write) {
  const uintptr_t offset = write.address - reinterpret_cast<uintptr_t>(receiver.arena.data());
  if (offset >= receiver.arena.size() * sizeof(uint64_t)) return;
  const size_t index = offset / sizeof(uint64_t) / slotWords_;
  const bool open = (index + slots() - receiver.finished % slots()) % slots() < receiver.posted - receiver.finished;
  if (!open || receiver.closed || !receiver.error.empty())
    corrupt(format("a buffer was written after its receive had finished, near message %" PRIu64, receiver.finished));
  if ((write.writeAddress - reinterpret_cast<uintptr_t>(receiver.arena.data())) % kLineBytes != 0)
    corrupt("a stripe begins off a 128-byte boundary");
}

void Flow::close(Side& side, bool keepRegistered) {
  if (side.closed) return;
  side.closedAt = world_.now();
  if (&side == &receiver && listener_ != 0) side.rank.closeListener(listener_);
  if (side.connection != nullptr) {
    if (keepRegistered)
      side.rank.keepRegistered(side.arena.data(), side.arena.size() * sizeof(uint64_t), &side == &receiver);
    side.rank.deregisterMemory(side.connection, side.registration);
    side.rank.close(side.connection);
  }
  side.closed = true;  // until those calls return, writes may still land
}

Duration Flow::takeLongestStall() {
  const Duration current = world_.now() - std::exchange(lastArrival_, world_.now());
  return std::max(std::exchange(longestStall_, {}), current);
}

size_t Flow::sizeOf(uint64_t message) const {
  if (!load_.varySizes) return load_.bytes;
  Random random(firstWord(message));
  return random.below((random.chance(0.3) ? std::min<size_t>(load_.bytes, 20) : load_.bytes) + 1);
}

uint64_t Flow::firstWord(uint64_t message) const { return Random(salt_ + message).next(); }

void Flow::corrupt(const std::string& what) {
  if (corruption_.empty()) corruption_ = what;
}

}  // namespace spark::fabric
