#include "session.h"

#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>

namespace example {
namespace {

constexpr size_t kMostRanks = 1024;
constexpr size_t kOneDay = 86400;

// NCCL's own waits for another rank have no deadline.
void giveUp(int) {
  constexpr std::string_view kMessage = "error: timed out; are all ranks running, with the same --root and --ranks?\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(1);
}

bool isHostAndPort(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == 0 || colon == text.npos) return false;
  char* end = nullptr;
  const long port = std::strtol(text.c_str() + colon + 1, &end, 10);
  return *end == '\0' && port >= 1 && port <= UINT16_MAX;
}

}  // namespace

void check(cudaError_t result, const char* doing) {
  if (result != cudaSuccess) throw std::runtime_error(std::string(doing) + ": " + cudaGetErrorString(result));
}

void check(ncclResult_t result, const char* doing) {
  if (result != ncclSuccess)
    throw std::runtime_error(std::string(doing) + ": " + ncclGetErrorString(result) + ". " + ncclGetLastError(nullptr));
}

uint32_t pattern(int rank, size_t index, uint64_t round) {
  const uint64_t mixed = (index + 1 + (static_cast<uint64_t>(rank) << 32) + (round << 44)) * 0x9e3779b97f4a7c15;
  return static_cast<uint32_t>((mixed ^ mixed >> 29) * 0xd6e8feb86659fd93 >> 32);
}

Place::Place(Arguments& arguments)
    : ranks(static_cast<int>(arguments.number("--ranks", 1, kMostRanks))),
      rank(static_cast<int>(arguments.number("--rank", 0, ranks - 1))),
      root(arguments.text("--root")),
      timeout(static_cast<unsigned>(arguments.number("--timeout", 1, kOneDay, "120"))) {
  if (!isHostAndPort(root)) throw UsageError("--root is '" + root + "', not HOST:PORT");
}

DeviceWords::DeviceWords(size_t count) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(uint32_t)), "allocating GPU memory");
  memory_.reset(static_cast<uint32_t*>(memory));
}

void DeviceWords::write(const Words& words) {
  check(cudaMemcpy(get(), words.data(), words.size() * sizeof(uint32_t), cudaMemcpyHostToDevice), "copying to the GPU");
  // A copy from pageable memory returns once it is staged, and the session's stream does not wait for it.
  check(cudaStreamSynchronize(nullptr), "copying to the GPU");
}

Words DeviceWords::read(size_t count) const {
  Words words(count);
  check(cudaMemcpy(words.data(), get(), count * sizeof(uint32_t), cudaMemcpyDeviceToHost), "copying from the GPU");
  return words;
}

Session::Session(const Place& place) : timeout_(place.timeout) {
  // Given this, every rank derives the same id, and rank 0 listens there.
  setenv("NCCL_COMM_ID", place.root.c_str(), 1);
  std::signal(SIGALRM, giveUp);
  alarm(timeout_);

  check(cudaSetDevice(0), "opening the GPU");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  stream_.reset(stream);
  ncclUniqueId id;
  check(ncclGetUniqueId(&id), "resolving --root");
  check(ncclCommInitRank(&comm_, place.ranks, id, place.rank), "joining the other ranks");
}

Session::~Session() {
  if (!comm_) return;
  if (std::uncaught_exceptions() > 0)
    ncclCommAbort(comm_);
  else
    ncclCommDestroy(comm_);
}

void Session::wait() {
  cudaError_t progress = cudaSuccess;
  while ((progress = cudaStreamQuery(stream())) == cudaErrorNotReady) {
    ncclResult_t failure = ncclSuccess;
    check(ncclCommGetAsyncError(comm_, &failure), "asking NCCL for errors");
    if (failure != ncclSuccess) {
      // Before unwinding, since freeing GPU memory waits for the kernel that only an abort will end.
      const std::string reason = std::string(ncclGetErrorString(failure)) + ". " + ncclGetLastError(comm_);
      ncclCommAbort(comm_);
      comm_ = nullptr;
      throw std::runtime_error("the network failed: " + reason);
    }
    sched_yield();
  }
  check(progress, "waiting for the GPU");
  alarm(timeout_);
}

Words Session::sumOverRanks(const Words& words) {
  DeviceWords sums(words.size());
  sums.write(words);
  check(ncclAllReduce(sums.get(), sums.get(), words.size(), ncclUint32, ncclSum, comm_, stream()), "all-reduce");
  wait();
  return sums.read(words.size());
}

int runProgram(int argc, char** argv, const char* usage, int (*run)(Arguments&)) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    Arguments arguments(argc, argv);
    return run(arguments);
  } catch (const UsageError& error) {
    std::fprintf(stderr, "%s\nusage: %s\n", error.what(), usage);
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}

}  // namespace example
