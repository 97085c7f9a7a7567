#include "transport/peer/evidence.h"

#include <algorithm>
#include <utility>

#include "spark/text.h"
#include "topology/wording.h"

namespace spark::inline peer {

struct Evidence::EntryOf {
  const HostSummary& local;
  const std::string& peer;

  Entry operator()(const incident::PathLost& lost) const {
    const std::string held = lost.heldFor == 0s ? "" : " again, so it will not be used for " + inSeconds(lost.heldFor);
    return {Cause::kPathLost, "an RDMA path to " + peer + " was lost" + held, lost.evidence, {lost.trafficClass}};
  }
  Entry operator()(const incident::NoPathAgain& /*incident*/) const {
    return {Cause::kPathLost, "no RDMA path to " + peer + " was found, though there was one earlier"};
  }
  Entry operator()(const incident::LinkLost& /*incident*/) const {
    return {Cause::kControlLinkLost, peer + " answers on none of its addresses, so the control link is lost"};
  }
  Entry operator()(const incident::RailsRebuilt& rebuilt) const {
    return {Cause::kConnectionUnstable, "a connection to " + peer + " failed and was rebuilt", rebuilt.evidence};
  }
  Entry operator()(const incident::RelayAvoided& avoided) const {
    return {Cause::kConnectionUnstable,
            format("the relay to %s through %s keeps failing, so a connection prefers other routes for %s",
                   peer.c_str(), avoided.middles.c_str(), inSeconds(avoided.avoidedFor).c_str()),
            avoided.evidence};
  }
  Entry operator()(const incident::PathAvoided& avoided) const {
    return {Cause::kConnectionUnstable,
            format("a connection to %s keeps failing on %s, so it prefers other paths for %s", peer.c_str(),
                   halfOfHost(local, avoided.half).c_str(), inSeconds(avoided.avoidedFor).c_str()),
            avoided.evidence};
  }
};

void Evidence::add(const Incident& incident, const HostSummary& local, const std::string& peer) {
  constexpr size_t kMostEntries = 4;
  constexpr size_t kMostCounted = 1000;
  Entry entry = std::visit(EntryOf{local, peer}, incident);
  // Left inside the evidence, an error's own fix would be lost when the warning is shortened.
  const Warning error = Warning::fromText(entry.cause, entry.detail);
  entry.detail = error.problem;
  if (fix_.empty()) fix_ = error.fix;
  const auto same = std::ranges::find_if(
      entries_, [&](const Entry& seen) { return seen.headline == entry.headline && seen.detail == entry.detail; });
  if (same != entries_.end()) {
    same->classes.merge(entry.classes);
  } else if (entries_.size() < kMostEntries) {
    entries_.push_back(std::move(entry));
  } else if (leftOut_.size() < kMostCounted) {
    leftOut_.insert(entry.headline + entry.detail);
  }
}

Warning Evidence::take(const Situation& situation) {
  const std::vector<Entry> entries = std::exchange(entries_, {});
  std::vector<std::string> parts;
  for (const Entry& first : entries) {
    if (&*std::ranges::find(entries, first.headline, &Entry::headline) != &first) continue;
    std::vector<std::string> details;
    for (const Entry& entry : entries)
      if (entry.headline == first.headline && !entry.detail.empty())
        details.push_back(entry.detail + situation.nameClasses(entry.classes));
    parts.push_back(first.headline + (details.empty() ? "" : " (" + join(details, "; ") + ")"));
  }
  if (!leftOut_.empty()) parts.push_back(format("and %zu more", std::exchange(leftOut_, {}).size()));
  return {entries.front().cause, join(parts, "; "), std::exchange(fix_, {})};
}

}  // namespace spark::inline peer
