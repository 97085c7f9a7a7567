#include "tests/contract/traffic.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "spark/clock.h"
#include "spark/text.h"

namespace spark::contract {
namespace {

constexpr Duration kPatience = 30s;

uint64_t patternWord(size_t offset, uint64_t seed) { return (offset + 1 + (seed << 32)) * 0x9e3779b97f4a7c15; }

}  // namespace

void await(const std::string& what, const std::function<bool()>& happened) {
  const SteadyClock clock;
  const Time start = clock.now();
  while (!happened()) {
    const Duration waited = clock.now() - start;
    if (waited > kPatience) throw std::runtime_error("gave up waiting for " + what);
    std::this_thread::sleep_for(std::min<Duration>(waited / 8, 5ms));
  }
}

void fillPattern(std::byte* data, size_t bytes, uint64_t seed) {
  for (size_t offset = 0; offset < bytes; offset += sizeof(uint64_t)) {
    const uint64_t word = patternWord(offset, seed);
    std::memcpy(data + offset, &word, std::min(sizeof word, bytes - offset));
  }
}

bool holdsPattern(const std::byte* data, size_t bytes, uint64_t seed) {
  for (size_t offset = 0; offset < bytes; offset += sizeof(uint64_t)) {
    const uint64_t word = patternWord(offset, seed);
    if (std::memcmp(data + offset, &word, std::min(sizeof word, bytes - offset)) != 0) return false;
  }
  return true;
}

Buffer::Buffer(size_t bytes) : pages_(nullptr, Unmap{kOffset + bytes}) {
  void* pages = mmap(nullptr, kOffset + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  pages_.reset(static_cast<std::byte*>(pages));
}

void Buffer::Unmap::operator()(std::byte* pages) const { munmap(pages, bytes); }

// Teardown must never fail, so an error here may end the process.
Endpoint::~Endpoint() {
  if (memory) net.deregMr(comm, memory);
  buffer_.reset();
  sends() ? net.closeSend(comm) : net.closeRecv(comm);
}

void Endpoint::registerBuffer(size_t bytes) { memory = net.regMr(comm, buffer_.emplace(bytes).data(), bytes); }

void* Endpoint::tryPost(size_t offset, size_t bytes) {
  std::byte* data = buffer_->data() + offset;
  return sends() ? net.isend(comm, data, bytes, memory) : net.irecv(comm, data, bytes, memory);
}

void* Endpoint::post(size_t offset, size_t bytes) {
  void* request = nullptr;
  await("a request to be taken", [&] { return (request = tryPost(offset, bytes)) != nullptr; });
  return request;
}

size_t Endpoint::finish(void* request) {
  std::optional<size_t> bytes;
  await("a request to finish", [&] { return (bytes = net.test(request)).has_value(); });
  return *bytes;
}

Stream::Stream(Endpoint& end, std::vector<size_t> sizes, size_t depth)
    : end_(end), sizes_(std::move(sizes)), depth_(depth), slotBytes_(end.buffer().size() / depth) {
  for (const size_t bytes : sizes_)
    if (bytes > slotBytes_) throw std::invalid_argument("a message is larger than its slot of the buffer");
}

bool Stream::advance() {
  const bool posted = postNext();
  return completeOldest() || posted;
}

bool Stream::postNext() {
  const size_t next = completed_ + requests_.size();
  if (next == sizes_.size() || requests_.size() == depth_) return false;
  if (filled_ == next) {
    // A receiver's slot starts out wrong, so that an earlier run's data cannot pass for this one's.
    fillPattern(end_.buffer().data() + slotOf(next), sizes_[next], end_.sends() ? next : ~next);
    ++filled_;
  }
  void* request = end_.tryPost(slotOf(next), end_.sends() ? sizes_[next] : slotBytes_);
  if (request) requests_.push_back(request);
  return request != nullptr;
}

bool Stream::completeOldest() {
  const std::optional<size_t> bytes = requests_.empty() ? std::nullopt : end_.net.test(requests_.front());
  if (!bytes) return false;
  if (*bytes != sizes_[completed_])
    throw std::runtime_error(format("message %zu has %zu bytes, not %zu", completed_, *bytes, sizes_[completed_]));
  if (!end_.sends() && !holdsPattern(end_.buffer().data() + slotOf(completed_), *bytes, completed_))
    throw std::runtime_error(format("message %zu, of %zu bytes, is corrupt", completed_, *bytes));
  requests_.pop_front();
  ++completed_;
  return true;
}

void runStreams(std::vector<Stream> streams) {
  while (!std::all_of(streams.begin(), streams.end(), std::mem_fn(&Stream::finished)))
    await("a message to move",
          [&] { return std::count_if(streams.begin(), streams.end(), std::mem_fn(&Stream::advance)) > 0; });
}

void Link::exchange(const std::vector<size_t>& sizes, size_t depth) const {
  runStreams({{*sender, sizes, depth}, {*receiver, sizes, depth}});
}

Link establish(NetDriver& net, int device, Handle peer, void* listenComm, size_t bufferBytes) {
  Link link;
  await("connect and accept", [&] {
    if (void* comm = link.sender ? nullptr : net.connect(device, peer))
      link.sender = std::make_unique<Endpoint>(net, comm, Endpoint::Role::kSender);
    if (void* comm = link.receiver ? nullptr : net.accept(listenComm)) {
      link.receiver = std::make_unique<Endpoint>(net, comm, Endpoint::Role::kReceiver);
      net.closeListen(listenComm);
    }
    return link.sender && link.receiver;
  });
  if (bufferBytes > 0) {
    link.sender->registerBuffer(bufferBytes);
    link.receiver->registerBuffer(bufferBytes);
  }
  return link;
}

}  // namespace spark::contract
