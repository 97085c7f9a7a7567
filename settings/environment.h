// An environment as a value, so that what is read from it is a pure function.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace spark {

using Environment = std::vector<std::string>;  // NAME=VALUE

// Inside NCCL this includes what its nccl.conf files set.
Environment currentEnvironment();

// The value as getenv would give it; empty if there is none.
std::string valueIn(const Environment& environment, std::string_view name);

}  // namespace spark
