// Any 128 bytes are refused in one line, or read as a handle that survives being written again.
#include "transport/control/handle.h"

#include "tests/fuzz/require.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace spark;
  HandleBytes bytes{};
  std::copy_n(reinterpret_cast<const std::byte*>(data), std::min(size, bytes.size()), bytes.begin());
  Handle handle;
  try {
    handle = decodeHandle(bytes);
  } catch (const Failure& failure) {
    requireOneLine(failure.what());
    return 0;
  }
  const std::optional<Warning> why = disagreement("here", {}, handle);
  requireOneLine(handle.hostName + (why ? why->text() : ""));
  require(decodeHandle(encodeHandle(handle)).addresses == handle.addresses);
  return 0;
}
