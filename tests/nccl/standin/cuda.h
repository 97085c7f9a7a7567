// The documented CUDA runtime and driver functions that NCCL calls, modelling one GB10.
#pragma once

#include <string>

namespace spark::standin {

void* findCudaFunction(const std::string& name);  // null if the stand-in lacks it

}  // namespace spark::standin
