// What a rank knows of the others, when memory runs out while it learns.
#include "transport/relay/mesh.h"

#include <gtest/gtest.h>

#include "tests/fabric/engine/harness/pair.h"
#include "tests/fabric/engine/memory/allocation_failer.h"

namespace spark::fabric {
namespace {

TEST(MeshOutOfMemory, AnAdvertThatWasNotStoredWholeIsTakenWhenItComesAgain) {
  const Advert advert{0, {.id = 2}, 1, "spark-2", {*Address::parse("192.0.2.2")}, {4}};
  for (uint64_t allocation = 0;; allocation++) {
    Pair pair;
    History history;
    spark::Context context(pair.rank(0).process.platform(), {}, history);
    std::map<ProcessId, Peer> peers;
    Mesh mesh(context, peers, [](ProcessId) { return nullptr; });
    mesh.seek(advert.trafficClass);
    if (!runsOutAt(allocation, [&] { mesh.handle(advert.origin.id, advert); })) {
      EXPECT_GT(allocation, 0U);
      break;
    }
    context.loop.begin();
    mesh.handle(advert.origin.id, advert);
    EXPECT_EQ(context.loop.sleep(), 0s) << "one that is new asks for a pass, to be sent on; allocation " << allocation;
  }
}

}  // namespace
}  // namespace spark::fabric
