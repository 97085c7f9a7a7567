// One rank of the gpu rig: checks every word of each of NCCL's collectives, run by real kernels.
#include <cstdio>
#include <functional>
#include <sstream>

#include "session.h"

namespace example {
namespace {

constexpr const char* kUsage =
    "gpu-collectives --rank R --ranks N --root HOST:PORT [--only CHECK,...] [--timeout SECONDS]";
constexpr const char* kEveryCheck =
    "all-reduce,all-gather,reduce-scatter,broadcast,reduce,send-receive,all-to-all,graph";
constexpr size_t kSizesInWords[] = {1, 251, 16385, 262144, 1250001};

class Checks {
 public:
  // Both buffers have room for `words` from each rank.
  Checks(const Place& place, Session& session, size_t words)
      : rank_(place.rank),
        ranks_(place.ranks),
        session_(session),
        comm_(session.comm()),
        stream_(session.stream()),
        words_(words),
        input_(words * ranks_),
        output_(words * ranks_) {
    refill();
  }

  void allReduce() {
    launchAllReduce();
    expectSums();
  }

  void allGather() {
    check(ncclAllGather(input_.get(), output_.get(), words_, ncclUint32, comm_, stream_), "all-gather");
    expect(words_ * ranks_, [&](size_t index) { return term(ownerOf(index), index % words_); });
  }

  void reduceScatter() {
    check(ncclReduceScatter(input_.get(), output_.get(), words_, ncclUint32, ncclSum, comm_, stream_),
          "reduce-scatter");
    expect(words_, [&](size_t index) { return sum(rank_ * words_ + index); });
  }

  void broadcast() {
    const int root = ranks_ - 1;
    check(ncclBroadcast(input_.get(), output_.get(), words_, ncclUint32, root, comm_, stream_), "broadcast");
    expect(words_, [&](size_t index) { return term(root, index); });
  }

  void reduce() {
    const int root = 0;
    check(ncclReduce(input_.get(), output_.get(), words_, ncclUint32, ncclSum, root, comm_, stream_), "reduce");
    expect(rank_ == root ? words_ : 0, [&](size_t index) { return sum(index); });
  }

  void sendReceive() {
    const int previous = (rank_ + ranks_ - 1) % ranks_;
    check(ncclGroupStart(), "starting a group");
    check(ncclSend(input_.get(), words_, ncclUint32, (rank_ + 1) % ranks_, comm_, stream_), "send");
    check(ncclRecv(output_.get(), words_, ncclUint32, previous, comm_, stream_), "receive");
    check(ncclGroupEnd(), "ending a group");
    expect(words_, [&](size_t index) { return term(previous, index); });
  }

  // As sends and receives, which is also how NCCL does its own all-to-all, gather and scatter.
  void allToAll() {
    check(ncclGroupStart(), "starting a group");
    for (int peer = 0; peer < ranks_; peer++) {
      check(ncclSend(input_.get() + peer * words_, words_, ncclUint32, peer, comm_, stream_), "send");
      check(ncclRecv(output_.get() + peer * words_, words_, ncclUint32, peer, comm_, stream_), "receive");
    }
    check(ncclGroupEnd(), "ending a group");
    expect(words_ * ranks_, [&](size_t index) { return term(ownerOf(index), rank_ * words_ + index % words_); });
  }

  // Run first on a communicator, this also has NCCL connect during the capture.
  void graph() {
    constexpr int kReplays = 10;  // more than a connection has slots
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), "starting a capture");
    launchAllReduce();
    cudaGraph_t captured = nullptr;
    check(cudaStreamEndCapture(stream_, &captured), "ending a capture");
    const std::unique_ptr<CUgraph_st, cudaError_t (*)(cudaGraph_t)> ownedGraph(captured, cudaGraphDestroy);
    cudaGraphExec_t runnable = nullptr;
    check(cudaGraphInstantiateWithFlags(&runnable, captured, 0), "instantiating a graph");
    const std::unique_ptr<CUgraphExec_st, cudaError_t (*)(cudaGraphExec_t)> ownedRunnable(runnable,
                                                                                          cudaGraphExecDestroy);

    for (int replay = 0; replay < kReplays; replay++) {
      refill();
      check(cudaGraphLaunch(runnable, stream_), "replaying a graph");
      expectSums();
    }
  }

 private:
  void launchAllReduce() {
    check(ncclAllReduce(input_.get(), output_.get(), words_, ncclUint32, ncclSum, comm_, stream_), "all-reduce");
  }

  void expectSums() {
    expect(words_, [&](size_t index) { return sum(index); });
  }

  void refill() {
    round_++;
    Words data(words_ * ranks_);
    output_.write(data);
    for (size_t index = 0; index < data.size(); index++) data[index] = term(rank_, index);
    input_.write(data);
  }

  void expect(size_t count, const std::function<uint32_t(size_t)>& expected) {
    session_.wait();
    const Words result = output_.read(count);
    for (size_t index = 0; index < count; index++)
      if (result[index] != expected(index))
        throw std::runtime_error("word " + std::to_string(index) + " of " + std::to_string(count) + " is wrong");
  }

  int ownerOf(size_t index) const { return static_cast<int>(index / words_); }
  uint32_t term(int owner, size_t index) const { return pattern(owner, index, round_); }

  uint32_t sum(size_t index) const {
    uint32_t total = 0;
    for (int owner = 0; owner < ranks_; owner++) total += term(owner, index);
    return total;
  }

  static inline uint64_t round_ = 0;  // never repeats, so that a slot left from an earlier check cannot pass
  int rank_;
  int ranks_;
  Session& session_;
  ncclComm_t comm_;
  cudaStream_t stream_;
  size_t words_;
  DeviceWords input_;
  DeviceWords output_;
};

const std::map<std::string, void (Checks::*)()> kChecks = {
    {"all-reduce", &Checks::allReduce}, {"all-gather", &Checks::allGather}, {"reduce-scatter", &Checks::reduceScatter},
    {"broadcast", &Checks::broadcast},  {"reduce", &Checks::reduce},        {"send-receive", &Checks::sendReceive},
    {"all-to-all", &Checks::allToAll},  {"graph", &Checks::graph},
};

int run(Arguments& arguments) {
  const Place place(arguments);
  std::vector<std::string> names;
  std::istringstream list(arguments.text("--only", kEveryCheck));
  for (std::string name; std::getline(list, name, ',');) {
    if (!kChecks.contains(name)) throw UsageError("no check '" + name + "'; choose among " + kEveryCheck);
    names.push_back(name);
  }
  if (names.empty()) throw UsageError("--only names no check");
  arguments.refuseTheRest();

  Session session(place);
  for (const std::string& name : names) {
    std::printf("checking name=%s\n", name.c_str());
    for (const size_t words : kSizesInWords) (Checks(place, session, words).*kChecks.at(name))();
  }
  std::printf("PASS checks=%zu\n", names.size());
  return 0;
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) { return example::runProgram(argc, argv, example::kUsage, example::run); }
