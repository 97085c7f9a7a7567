#include "collective/all_reduce.h"

#include <algorithm>
#include <atomic>

#include "spark/failure.h"
#include "spark/text.h"
#include "topology/wording.h"

namespace spark::inline collective {

AllReduce::AllReduce(EngineOwner& transport, Group group) : transport_(transport), group_(std::move(group)) {
  awaitStarted();
  postReceives();
}

// Inputs are sent from where they are. What a failure leaves registered goes with the connections.
const AllReduce::Memory* AllReduce::registerMemory(void* data, size_t bytes) {
  Memory memory;
  for (size_t index = 0; index < group_.outgoing.size(); index++)
    if (const Group::Stream& stream = group_.outgoing[index]; stream.source == group_.rank)
      memory.onOutgoing[index] = transport_.registerMemory(stream.link.connection.get(), data, bytes);
  return &memories_.emplace_back(memory);
}

void AllReduce::deregisterMemory(const Memory* memory) {
  const auto found = std::ranges::find(memories_, memory, [](const Memory& each) { return &each; });
  if (found == memories_.end()) return;
  // NCCL registers its buffer many times, and frees it after the first deregistration.
  if (std::ranges::any_of(operations_, &Operation::owner)) group_.outgoing.clear();
  for (size_t index = 0; index < group_.outgoing.size(); index++)
    transport_.deregisterMemory(group_.outgoing[index].link.connection.get(), found->onOutgoing[index]);
  memories_.erase(found);
}

AllReduce::Operation* AllReduce::start(const std::byte* input, std::byte* output, size_t bytes, Element element,
                                       const Memory* memory) {
  if (memory == nullptr || (input < output + bytes && output < input + bytes))
    throw Failure(Failure::Kind::kUsage, "an all-reduce needs registered input that is apart from its output");
  Operation& operation = operations_[started_ % kMostOpen];
  if (operation.owner != nullptr) return nullptr;

  // Orders NCCL's plain load of the GPU's flag before every read of the input, and every write of the output.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const uint64_t pieces = (bytes + Group::kPieceBytes - 1) / Group::kPieceBytes;
  operation = {this, input, output, bytes, element, memory, pieces_, pieces_ + pieces};
  started_++;
  pieces_ += pieces;
  postSends();
  awaitStarted();
  return &operation;
}

// Slots are granted again while the next pieces are on their way, and not between a sum and its report.
bool AllReduce::test(Operation& operation) {
  const auto done = [&] { return added_ >= operation.endPiece && leastSent() >= operation.endPiece; };
  if (!done()) {
    postReceives();
    pollReceives();
    postSends();
    addArrived();
    pollSends();
  }
  if (!done()) return false;
  operation.owner = nullptr;
  return true;
}

const AllReduce::Operation& AllReduce::operationWith(uint64_t piece) const {
  uint64_t number = started_ - 1;
  while (operations_[number % kMostOpen].firstPiece > piece) number--;
  return operations_[number % kMostOpen];
}

size_t AllReduce::bytesOf(uint64_t piece) const {
  const Operation& operation = operationWith(piece);
  return std::min(Group::kPieceBytes, operation.bytes - (piece - operation.firstPiece) * Group::kPieceBytes);
}

uint64_t AllReduce::arrivedFrom(size_t source) const {
  return source == group_.rank ? pieces_ : receives_[source].finished;
}

uint64_t AllReduce::leastSent() const {
  uint64_t least = pieces_;
  for (size_t index = 0; index < group_.outgoing.size(); index++) least = std::min(least, sends_[index].finished);
  return least;
}

// A receive that is only posted ahead must not pass for a job that waits.
void AllReduce::awaitStarted() {
  for (const auto& [source, link] : group_.incoming) awaitOnly(*link.connection, link.greetings + pieces_);
}

void AllReduce::postSends() {
  for (size_t index = 0; index < group_.outgoing.size(); index++) {
    const auto& [source, link] = group_.outgoing[index];
    for (Progress& sends = sends_[index]; sends.posted < std::min(arrivedFrom(source), sends.finished + Group::kSlots);
         sends.posted++) {
      const uint64_t piece = sends.posted;
      const Operation& operation = operationWith(piece);
      Request* const request =
          source == group_.rank
              ? postSend(*link.connection, operation.input + (piece - operation.firstPiece) * Group::kPieceBytes,
                         bytesOf(piece), operation.memory->onOutgoing[index])
              : postSend(*link.connection, group_.slot(source, piece), bytesOf(piece), link.pages);
      if (request == nullptr) break;
      sends.requests[piece % Group::kSlots] = request;
    }
  }
}

void AllReduce::postReceives() {
  // A slot is free once its piece has been added, and passed on if it has to be.
  const uint64_t end = std::min(added_, leastSent()) + Group::kSlots;
  for (const auto& [source, link] : group_.incoming)
    for (Progress& receives = receives_[source];
         receives.posted < (receives.aheadRefused ? std::min(end, pieces_) : end); receives.posted++) {
      Request* request = nullptr;
      try {
        request = postReceive(*link.connection, group_.slot(source, receives.posted), Group::kPieceBytes, link.pages);
      } catch (const Failure&) {
        if (receives.posted < pieces_) throw;
        receives.aheadRefused = true;
      }
      if (request == nullptr) break;
      receives.requests[receives.posted % Group::kSlots] = request;
    }
}

// Only for pieces of operations that have started, since a peer that has finished its last may have closed.
void AllReduce::pollReceives() {
  for (const Group::Stream& stream : group_.incoming) {
    Progress& receives = receives_[stream.source];
    for (size_t bytes = 0; receives.finished < std::min(receives.posted, pieces_) &&
                           testRequest(*receives.requests[receives.finished % Group::kSlots], bytes);
         receives.finished++)
      if (bytes != bytesOf(receives.finished))
        throw Failure(
            Failure::Kind::kUsage,
            Warning(Cause::kSizeMismatch,
                    format("%s gave %zu bytes to an all-reduce, and %s gave %zu", group_.hosts[stream.source].c_str(),
                           bytes, group_.hosts[group_.rank].c_str(), bytesOf(receives.finished)),
                    kSizeMismatchFix));
  }
}

void AllReduce::pollSends() {
  for (size_t index = 0; index < group_.outgoing.size(); index++) {
    Progress& sends = sends_[index];
    size_t bytes = 0;
    while (sends.finished < sends.posted && testRequest(*sends.requests[sends.finished % Group::kSlots], bytes))
      sends.finished++;
  }
}

void AllReduce::addArrived() {
  const size_t ranks = group_.hosts.size();
  uint64_t arrived = pieces_;
  for (size_t source = 0; source < ranks; source++) arrived = std::min(arrived, arrivedFrom(source));
  for (; added_ < arrived; added_++) {
    const Operation& operation = operationWith(added_);
    const size_t offset = (added_ - operation.firstPiece) * Group::kPieceBytes;
    std::array<const std::byte*, kMostCollNetRanks> inputs{};
    for (size_t source = 0; source < ranks; source++)
      inputs[source] = source == group_.rank ? operation.input + offset : group_.slot(source, added_);
    sum(operation.element, std::span(inputs).first(ranks), operation.output + offset, bytesOf(added_));
    // Orders the sum's reads and writes before the grant that reuses a slot, and before NCCL's flag for the GPU.
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }
}

}  // namespace spark::inline collective
