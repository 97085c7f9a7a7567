#include "tests/fabric/dropin/layout.h"

#include <unistd.h>

#include <charconv>
#include <cstdlib>

#include "spark/failure.h"
#include "spark/text.h"

namespace spark::fabric {
namespace {

constexpr uint64_t kMaxNodes = 64;
constexpr size_t kMaxFolderLength = 200;  // leaves room in ibdev_path
constexpr unsigned kFirstSubnet = 100;

std::string variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value && *value ? value : otherwise;
}

[[noreturn]] void refuse(const char* name, const std::string& allowed) {
  throw Failure(Failure::Kind::kUsage,
                format("%s is \"%s\", but must be %s", name, printable(variable(name)).c_str(), allowed.c_str()));
}

std::optional<uint64_t> number(const char* name, uint64_t least, uint64_t most) {
  const std::string text = variable(name);
  if (text.empty()) return std::nullopt;
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || *end != '\0' || value < least || value > most)
    refuse(name, format("a number from %lu to %lu", least, most));
  return value;
}

void joinPorts(Fabric& fabric, unsigned port) {
  Segment& segment = fabric.addSwitch();
  for (Node& node : fabric.nodes) fabric.plug(node.port(port), segment);
  fabric.addressPerHalf(segment, kFirstSubnet + 2 * port);
}

void joinInRing(Fabric& fabric) {
  for (Node& node : fabric.nodes) {
    Node& next = fabric.nodes[(node.index + 1) % fabric.nodes.size()];
    fabric.addressPerHalf(fabric.cable(node.port(0), next.port(1)), kFirstSubnet + 2 * node.index);
  }
}

}  // namespace

Layout Layout::fromEnvironment() {
  Layout layout{variable("SPARK_FABRIC_DIR"), variable("SPARK_FABRIC_LAYOUT", "switch")};
  if (layout.folder.size() > kMaxFolderLength || access((layout.folder + "/.").c_str(), W_OK) != 0 ||
      layout.folder.empty())
    refuse("SPARK_FABRIC_DIR", format("a writable folder, named in at most %zu characters", kMaxFolderLength));
  layout.nodes = number("SPARK_FABRIC_NODES", 1, kMaxNodes).value_or(layout.name == "triangle" ? 3 : 2);
  layout.node = number("SPARK_FABRIC_NODE", 0, layout.nodes - 1).value_or(0);
  layout.memlockBytes = number("SPARK_FABRIC_MEMLOCK", 0, UINT64_MAX);
  layout.refusesRelaxedOrdering = number("SPARK_FABRIC_NO_RELAXED", 0, 1) == 1u;
  return layout;
}

Node& Layout::build(Fabric& fabric) const {
  const NodeOptions options{.model = name == "no-device" ? NodeOptions::Model::kNoNic : NodeOptions::Model::kSpark,
                            .halvesPerPort = name == "one-half" ? 1u : 2u};
  for (uint64_t i = 0; i < nodes; ++i)
    fabric.addSpark(format("node%lu", i), options).refusesRelaxedOrdering = refusesRelaxedOrdering;

  if (name == "switch" || name == "one-half") {
    joinPorts(fabric, 0);
  } else if (name == "two-cables") {
    joinPorts(fabric, 0);
    joinPorts(fabric, 1);
  } else if (name == "triangle" || name == "ring") {
    joinInRing(fabric);
  } else if (name == "no-path") {
    for (Node& each : fabric.nodes) fabric.addressPerHalf(fabric.addSwitch({&each.port(0)}), kFirstSubnet);
  } else if (name != "ports-down" && name != "no-device") {
    refuse("SPARK_FABRIC_LAYOUT", "switch, one-half, two-cables, triangle, ring, ports-down, no-device or no-path");
  }
  return fabric.nodes[node];
}

}  // namespace spark::fabric
