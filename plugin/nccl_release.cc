#include "plugin/nccl_release.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <memory>
#include <string_view>

#include "spark/text.h"

namespace spark {
namespace {

struct KnownFault {
  NcclRelease release;
  const char* symptom;
  const char* replacement;
};

constexpr KnownFault kKnownFaults[] = {
    {{2, 28, 9}, "can hang silently after 20 minutes or more", "2.29.3 or later"},
    {{2, 30, 4}, "can hang while a model loads its weights", "2.30.7 or later"},
};

const link_map* objectHolding(const void* code) {
  Dl_info unused;
  void* object = nullptr;
  return dladdr1(code, &unused, &object, RTLD_DL_LINKMAP) ? static_cast<const link_map*>(object) : nullptr;
}

bool isMainProgram(const link_map& object) { return object.l_name[0] == '\0'; }

// Goes through the object's own handle: NCCL may have been opened RTLD_LOCAL, and a process may hold two of them.
std::optional<NcclRelease> askForVersion(const link_map& object) {
  const auto closeLibrary = [](void* handle) { dlclose(handle); };
  const std::unique_ptr<void, decltype(closeLibrary)> library(
      dlopen(isMainProgram(object) ? nullptr : object.l_name, RTLD_LAZY | RTLD_NOLOAD), closeLibrary);
  void* getVersion = library ? dlsym(library.get(), "ncclGetVersion") : nullptr;
  int code = 0;
  if (!getVersion || objectHolding(getVersion) != &object || reinterpret_cast<int (*)(int*)>(getVersion)(&code) != 0)
    return std::nullopt;
  return NcclRelease{code / 10000, code / 100 % 100, code % 100};
}

std::optional<NcclRelease> findBanner(std::string_view bytes) {
  constexpr std::string_view kBanner = "NCCL version ";
  for (size_t at = bytes.find(kBanner); at != bytes.npos; at = bytes.find(kBanner, at + 1)) {
    const std::string rest(bytes.substr(at + kBanner.size(), 32));
    NcclRelease release;
    char plus = 0;
    if (std::sscanf(rest.c_str(), "%2d.%2d.%2d%c", &release.major, &release.minor, &release.patch, &plus) == 4 &&
        plus == '+')
      return release;
  }
  return std::nullopt;
}

// A statically linked NCCL may export nothing, but it holds "NCCL version 2.28.9+cuda13.0". Constants come before the
// gigabytes of GPU code, so the start of the file is enough.
std::optional<NcclRelease> searchFile(const char* path) {
  constexpr long kSearchedBytes = 64 << 20, kBlockBytes = 1 << 20, kOverlapBytes = 64;
  const auto closeFile = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(closeFile)> file(std::fopen(path, "rbe"), closeFile);
  std::string block(kBlockBytes + kOverlapBytes, '\0');
  for (long at = 0; file && at < kSearchedBytes && std::fseek(file.get(), at, SEEK_SET) == 0; at += kBlockBytes) {
    const size_t length = std::fread(block.data(), 1, block.size(), file.get());
    const std::optional<NcclRelease> release = findBanner({block.data(), length});
    if (release || length < block.size()) return release;
  }
  return std::nullopt;
}

}  // namespace

std::optional<NcclRelease> findNcclRelease(const void* code) {
  const link_map* object = objectHolding(code);
  if (!object) return std::nullopt;
  if (const std::optional<NcclRelease> release = askForVersion(*object)) return release;
  return searchFile(isMainProgram(*object) ? "/proc/self/exe" : object->l_name);
}

std::optional<std::string> knownFault(const NcclRelease& release) {
  for (const KnownFault& fault : kKnownFaults)
    if (fault.release == release)
      return format("NCCL %d.%d.%d %s, which no plugin can mend; use NCCL %s", release.major, release.minor,
                    release.patch, fault.symptom, fault.replacement);
  return std::nullopt;
}

}  // namespace spark
