#include "tools/tune/nccl_library.h"

#include "spark/text.h"

namespace spark::tune {

NcclLibrary::NcclLibrary(const std::string& path)
    : library_(path),
      allReduce_(library_.find<std::remove_pointer_t<decltype(allReduce_)>>("ncclAllReduce")),
      allGather_(library_.find<std::remove_pointer_t<decltype(allGather_)>>("ncclAllGather")) {}

void NcclLibrary::check(const char* name, int result) const {
  if (result == 0) return;
  const std::string last = library_.find<const char*(void*)>("ncclGetLastError")(communicator_);
  throw Failure(Failure::Kind::kSystem,
                format("%s: %s", name,
                       last.empty() ? library_.find<const char*(int)>("ncclGetErrorString")(result) : last.c_str()));
}

uint32_t NcclLibrary::version() const {
  int version = 0;
  check("ncclGetVersion", library_.find<int(int*)>("ncclGetVersion")(&version));
  return static_cast<uint32_t>(version);
}

cluster::NcclId NcclLibrary::makeId() const {
  cluster::NcclId id{};
  check("ncclGetUniqueId", library_.find<int(cluster::NcclId*)>("ncclGetUniqueId")(&id));
  return id;
}

void NcclLibrary::join(const cluster::NcclId& id, uint32_t rank, uint32_t ranks) {
  const auto init = library_.find<int(void**, int, cluster::NcclId, int)>("ncclCommInitRank");
  check("ncclCommInitRank", init(&communicator_, static_cast<int>(ranks), id, static_cast<int>(rank)));
}

void NcclLibrary::run(nccl::Collective collective, const void* input, void* output, size_t count, void* stream) const {
  constexpr nccl::DataType kType = nccl::DataType::kBfloat16;
  if (collective == nccl::Collective::kAllGather)
    return check("ncclAllGather", allGather_(input, output, count, kType, communicator_, stream));
  check("ncclAllReduce", allReduce_(input, output, count, kType, nccl::Reduction::kSum, communicator_, stream));
}

void NcclLibrary::checkHealth() const {
  int result = 0;
  check("ncclCommGetAsyncError", library_.find<int(void*, int*)>("ncclCommGetAsyncError")(communicator_, &result));
  check("a collective", result);
}

}  // namespace spark::tune
