#include "settings/nccl_faults.h"

#include <cstdio>
#include <memory>
#include <string_view>

#include "spark/text.h"

namespace spark::nccl {
namespace {

constexpr KnownFault kKnownFaults[] = {
    {{2, 28, 9}, "can hang silently after 20 minutes or more", "2.29.3 or later"},
    {{2, 30, 4}, "can hang while a model loads its weights", "2.30.7 or later"},
};

std::optional<Release> findBanner(std::string_view bytes) {
  constexpr std::string_view kBanner = "NCCL version ";
  for (size_t at = bytes.find(kBanner); at != bytes.npos; at = bytes.find(kBanner, at + 1)) {
    const std::string rest(bytes.substr(at + kBanner.size(), 32));
    Release release;
    char plus = 0;
    if (std::sscanf(rest.c_str(), "%2d.%2d.%2d%c", &release.major, &release.minor, &release.patch, &plus) == 4 &&
        plus == '+')
      return release;
  }
  return std::nullopt;
}

}  // namespace

std::string Release::text() const { return format("%d.%d.%d", major, minor, patch); }

std::optional<Release> parseRelease(const std::string& text) {
  Release release;
  if (std::sscanf(text.c_str(), "%2d.%2d.%2d", &release.major, &release.minor, &release.patch) != 3)
    return std::nullopt;
  return release;
}

// A statically linked NCCL may export nothing, but it holds "NCCL version 2.28.9+cuda13.0". Constants come before the
// gigabytes of GPU code, so the start of the file is enough.
std::optional<Release> releaseInFile(const char* path) {
  constexpr long kSearchedBytes = 64 << 20, kBlockBytes = 1 << 20, kOverlapBytes = 64;
  const auto closeFile = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(closeFile)> file(std::fopen(path, "rbe"), closeFile);
  std::string block(kBlockBytes + kOverlapBytes, '\0');
  for (long at = 0; file && at < kSearchedBytes && std::fseek(file.get(), at, SEEK_SET) == 0; at += kBlockBytes) {
    const size_t length = std::fread(block.data(), 1, block.size(), file.get());
    const std::optional<Release> release = findBanner({block.data(), length});
    if (release || length < block.size()) return release;
  }
  return std::nullopt;
}

const KnownFault* knownFault(const Release& release) {
  for (const KnownFault& fault : kKnownFaults)
    if (fault.release == release) return &fault;
  return nullptr;
}

}  // namespace spark::nccl
