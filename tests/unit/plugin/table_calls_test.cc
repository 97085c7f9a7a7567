// How a communicator's traffic class gets from the network's init to CollNet's.
#include "plugin/table_calls.h"

#include <gtest/gtest.h>

#include <future>

namespace spark {
namespace {

TEST(TrafficClassOfAnInit, IsKeptForItsThreadUntilTheNext) {
  for (const int trafficClass : {0, 106, -1, 255, -1}) {
    ClassBeingInitialised::set(trafficClass);
    EXPECT_EQ(std::async(std::launch::async, ClassBeingInitialised::get).get(), -1);
    EXPECT_EQ(ClassBeingInitialised::get(), trafficClass);
  }
}

TEST(TrafficClassOfAnInit, IsNoneForAnyNegativeNumber) {
  ClassBeingInitialised::set(106);
  ClassBeingInitialised::set(-7);
  EXPECT_EQ(ClassBeingInitialised::get(), -1);
}

}  // namespace
}  // namespace spark
