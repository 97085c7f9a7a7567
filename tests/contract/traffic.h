// Verified traffic over a NetDriver. Whatever goes wrong is thrown.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tests/contract/net_driver.h"

namespace spark::contract {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;

// The deadline only ends a hang, so it is far longer than anything should take.
void await(const std::string& what, const std::function<bool()>& happened);

// Every aligned word differs from its neighbours and from those of other seeds.
void fillPattern(std::byte* data, size_t bytes, uint64_t seed);
bool holdsPattern(const std::byte* data, size_t bytes, uint64_t seed);

// Zeroed memory that, like NCCL's, does not start on a page. Once it is gone, any access faults.
class Buffer {
 public:
  explicit Buffer(size_t bytes);

  std::byte* data() const { return pages_.get() + kOffset; }
  size_t size() const { return pages_.get_deleter().bytes - kOffset; }

 private:
  static constexpr size_t kOffset = 384;
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* pages) const;
  };

  std::unique_ptr<std::byte, Unmap> pages_;
};

// A send or receive comm with one registered buffer. It ends in NCCL's order: deregister, free, close.
class Endpoint {
 public:
  enum class Role { kSender, kReceiver };

  Endpoint(NetDriver& driver, void* established, Role role) : net(driver), comm(established), role_(role) {}
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  void registerBuffer(size_t bytes);
  const Buffer& buffer() const { return *buffer_; }
  bool sends() const { return role_ == Role::kSender; }

  // isend or irecv on a part of the buffer: once, or until it is taken.
  void* tryPost(size_t offset, size_t bytes);
  void* post(size_t offset, size_t bytes);
  size_t finish(void* request);

  NetDriver& net;
  void* const comm;
  void* memory = nullptr;

 private:
  Role role_;
  std::optional<Buffer> buffer_;
};

// One end's half of a run of messages. Each receive is as large as its slot of the buffer, whatever is sent.
class Stream {
 public:
  Stream(Endpoint& end, std::vector<size_t> sizes, size_t depth = 1);

  bool advance();  // never waits; true if anything moved
  bool finished() const { return completed_ == sizes_.size(); }

 private:
  size_t slotOf(size_t message) const { return message % depth_ * slotBytes_; }
  bool postNext();
  bool completeOldest();

  Endpoint& end_;
  std::vector<size_t> sizes_;
  size_t depth_;
  size_t slotBytes_;
  size_t filled_ = 0;
  size_t completed_ = 0;
  std::deque<void*> requests_;
};

// Drives them all from this thread, as NCCL's proxy would.
void runStreams(std::vector<Stream> streams);

// A connection each way, as a rank of a ring has.
struct Link {
  std::unique_ptr<Endpoint> sender;
  std::unique_ptr<Endpoint> receiver;

  // The other ends must do the same.
  void exchange(const std::vector<size_t>& sizes, size_t depth = 1) const;
};

// Connects to `peer` and accepts on `listenComm` side by side, then closes the listener. With `bufferBytes` of 0
// nothing is registered.
Link establish(NetDriver& net, int device, Handle peer, void* listenComm, size_t bufferBytes);

}  // namespace spark::contract
