// Kinds of CPU and NUMA nodes, from hwloc. It is opened at run time, since many images lack it.
#include <dlfcn.h>
#include <hwloc.h>

#include <memory>
#include <span>

#include "spark/failure.h"
#include "spark/text.h"
#include "tools/host/readers.h"
#include "topology/files.h"

static_assert(HWLOC_API_VERSION >> 16 == 2, "libhwloc.so.15 is hwloc 2, so its headers are needed");

namespace spark::inline tools {
namespace {

#define SPARK_HWLOC(name) find<decltype(&(name))>(#name)

class Hwloc {
 public:
  Hwloc() : library_(dlopen("libhwloc.so.15", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE), dlclose) {
    if (!library_) throw Failure(Failure::Kind::kSystem, "hwloc is not installed; install libhwloc15");
    const auto destroy = SPARK_HWLOC(hwloc_topology_destroy);
    hwloc_topology_t made = nullptr;
    require(SPARK_HWLOC(hwloc_topology_init)(&made));
    topology_ = {made, destroy};
    // These would wake a GPU or connect to a display. One that this hwloc lacks gives an error that does not matter.
    for (const char* component : {"cuda", "nvml", "opencl", "gl", "rsmi", "levelzero"})
      SPARK_HWLOC(hwloc_topology_set_components)(made, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
    // In a container that is held to the slow cores, the fast ones must still be seen.
    require(SPARK_HWLOC(hwloc_topology_set_flags)(made, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED));
    require(SPARK_HWLOC(hwloc_topology_load)(made));
  }

  std::vector<CpuFacts::Kind> kinds() const {
    const auto release = SPARK_HWLOC(hwloc_bitmap_free);
    const std::unique_ptr<hwloc_bitmap_s, decltype(release)> bitmap(SPARK_HWLOC(hwloc_bitmap_alloc)(), release);
    std::vector<CpuFacts::Kind> all;
    // Best first. Ranks say nothing of how far apart two kinds are, so they come last.
    std::array<std::vector<uint64_t>, 3> measures;
    const int count = SPARK_HWLOC(hwloc_cpukinds_get_nr)(topology_.get(), 0);
    for (int kind = 0; kind < count; ++kind) {
      int rank = -1;
      unsigned length = 0;
      hwloc_info_s* infos = nullptr;
      require(SPARK_HWLOC(hwloc_cpukinds_get_info)(topology_.get(), kind, bitmap.get(), &rank, &length, &infos, 0));
      all.push_back({cpusIn(bitmap.get())});
      measures[0].push_back(figure({infos, length}, "LinuxCapacity"));
      measures[1].push_back(figure({infos, length}, "FrequencyMaxMHz"));
      measures[2].push_back(static_cast<uint64_t>(rank + 1));
    }
    const auto known = std::ranges::find_if(measures, [](auto& speeds) { return std::ranges::count(speeds, 0U) == 0; });
    for (size_t kind = 0; known != measures.end() && kind < all.size(); ++kind) all[kind].speed = (*known)[kind];
    return all;
  }

  std::vector<CpuFacts::Node> nodes() const {
    std::vector<CpuFacts::Node> all;
    for (hwloc_obj_t node = SPARK_HWLOC(hwloc_get_obj_by_depth)(topology_.get(), HWLOC_TYPE_DEPTH_NUMANODE, 0); node;
         node = node->next_cousin)
      all.push_back({node->os_index, cpusIn(node->cpuset)});
    return all;
  }

 private:
  template <class Function>
  Function find(const char* name) const {
    void* symbol = dlsym(library_.get(), name);
    if (!symbol) throw Failure(Failure::Kind::kSystem, "hwloc is older than 2.4");
    return reinterpret_cast<Function>(symbol);
  }

  static void require(int result) {
    if (result != 0) throw Failure(Failure::Kind::kSystem, "hwloc cannot read this host: " + errorText(errno));
  }

  static uint64_t figure(std::span<const hwloc_info_s> infos, std::string_view name) {
    for (const hwloc_info_s& info : infos)
      if (info.name == name) return numberAfter(info.value, "");
    return 0;
  }

  CpuSet cpusIn(hwloc_const_bitmap_t bitmap) const {
    const auto next = SPARK_HWLOC(hwloc_bitmap_next);
    CpuSet cpus;
    for (int cpu = next(bitmap, -1); cpu >= 0 && static_cast<size_t>(cpu) < cpus.size(); cpu = next(bitmap, cpu))
      cpus.set(static_cast<size_t>(cpu));
    return cpus;
  }

  std::unique_ptr<void, int (*)(void*)> library_;
  std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> topology_{nullptr, nullptr};
};

#undef SPARK_HWLOC

}  // namespace

CpuFacts readCpus() {
  try {
    const Hwloc hwloc;
    return {.kinds = hwloc.kinds(), .nodes = hwloc.nodes()};
  } catch (const Failure& failure) {
    return {.error = failure.what()};
  }
}

}  // namespace spark::inline tools
