// Whether the profile was measured with this NCCL and these ports.
#include <set>

#include "spark/text.h"
#include "tools/host/checkup.h"
#include "tools/host/profile_context.h"
#include "topology/summary.h"
#include "topology/wording.h"

namespace spark::inline tools {
namespace {

// Those that a job of the profile's kind may use. An image's shows only while it runs, or from inside.
std::set<std::string> releasesToCompare(const Examination& host, const Profile& profile) {
  std::set<std::string> running, installed;
  for (const NcclLibrary& library : host.libraries.value_or(LibraryFacts{}).nccl)
    if (!library.release.empty()) (library.running ? running : installed).insert(library.release);
  return running.empty() && (host.inContainer() || !profile.inImage) ? installed : running;
}

}  // namespace

std::string portsUpText(const Examination& host) {
  const HostSummary summary = summarize(host.host, {.ports = host.reading().settings.ports});
  uint32_t fastest = 0;
  for (const HalfSummary& half : summary.halves)
    if (half.up) fastest = std::max(fastest, half.wireMbps);
  return format("%dx%uG", summary.portsUp(), fastest / 1000);
}

std::optional<Profile> profileOf(const Examination& host) {
  const std::string text = host.reading().settings.profile;
  return text.empty() ? std::nullopt : std::optional(parseProfile(text));
}

Finding staleProfile(const Profile& profile, const std::string& then, const std::string& now) {
  return {.cause = Cause::kProfileStale,
          .evidence = profileName(profile.checksum()) + " was measured " + then + ", but " + now,
          .cost = "its choices may now be slower than the defaults",
          .remedy = "run spark-net tune --save again with the job's hosts, or set NCCL_SPARK_PROFILE=none"};
}

void checkProfile(Checkup& checkup) {
  const std::optional<Profile> profile = profileOf(checkup.examined);
  if (!profile) return;
  std::vector<Finding> findings;
  const std::set<std::string> releases = releasesToCompare(checkup.examined, *profile);
  if (releases.empty()) {
    checkup.skip("the profile's NCCL release",
                 "the job's NCCL was not found; run doctor while the job runs, or in its container");
  } else if (!releases.contains(profile->nccl.text())) {
    findings.push_back(staleProfile(*profile, "with NCCL " + profile->nccl.text(),
                                    "this host has NCCL " + join({releases.begin(), releases.end()}, " and ")));
  }
  if (const std::string ports = portsUpText(checkup.examined);
      ports != profile->ports && profile->ports != kUnlikePorts)
    findings.push_back(staleProfile(*profile, "with the ports " + profile->ports, "this host has " + ports + " up"));
  checkup.report("profile", findings);
}

}  // namespace spark::inline tools
