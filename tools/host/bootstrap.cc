#include "tools/host/bootstrap.h"

#include "topology/name_filter.h"

namespace spark::inline tools {
namespace {

// The first that fits, in the order of getifaddrs: every IPv4 address comes before any IPv6 one.
template <class Fits>
bool pickFirst(const HostSnapshot& host, BootstrapChoice& choice, Fits fits) {
  for (const bool v4 : {true, false})
    for (const Interface& interface : host.interfaces)
      for (const InterfaceAddress& owned : interface.addresses) {
        if (!interface.up || owned.address.isV4() != v4 || !fits(interface, owned.address)) continue;
        choice.interface = interface.name;
        choice.address = owned.address;
        return true;
      }
  return false;
}

BootstrapChoice choiceOfNccl(const HostSnapshot& host, const Environment& environment) {
  const std::string list = valueIn(environment, "NCCL_SOCKET_IFNAME");
  const std::string family = valueIn(environment, "NCCL_SOCKET_FAMILY");
  BootstrapChoice choice{"NCCL's bootstrap", "NCCL_SOCKET_IFNAME", list.size() > 1};
  const std::vector<std::string> defaults{"ib", "^docker,lo,virbr", "docker", "lo", "virbr"};
  for (const std::string& names : choice.chosenByUser ? std::vector{list} : defaults) {
    const NameFilter filter(names);
    const auto fits = [&](const Interface& interface, const Address& address) {
      return filter.allows(interface.name) && family != (address.isV4() ? "AF_INET6" : "AF_INET") &&
             (address.isV4() || !address.isLoopback());
    };
    if (pickFirst(host, choice, fits)) break;
  }
  return choice;
}

// Without its variable it takes the address of the host's name.
std::optional<BootstrapChoice> choiceOfGloo(const Examination& host, const Environment& environment) {
  const std::string list = valueIn(environment, "GLOO_SOCKET_IFNAME");
  BootstrapChoice choice{"Gloo", "GLOO_SOCKET_IFNAME", list.size() > 1};
  if (!choice.chosenByUser && !(host.system && host.system->nameIsLoopback)) return std::nullopt;
  // It needs every interface of its list, by its whole name. The first is left as the choice.
  std::string rest = choice.chosenByUser ? "," + list : ",lo";
  for (; !rest.empty(); rest.erase(rest.rfind(','))) {
    const std::string name = rest.substr(rest.rfind(',') + 1);
    if (!pickFirst(host.host, choice,
                   [&](const Interface& interface, const Address&) { return interface.name == name; }))
      return BootstrapChoice{choice.program, choice.variable, choice.chosenByUser};
  }
  return choice;
}

// Without its variable it takes the address from which the default route leaves.
std::optional<BootstrapChoice> choiceOfRay(const Examination& host, const Environment& environment) {
  const std::string given = valueIn(environment, "VLLM_HOST_IP");
  const std::string route = host.system ? host.system->defaultRoute.value_or("") : "";
  BootstrapChoice choice{"vLLM with Ray", "VLLM_HOST_IP", !given.empty()};
  const std::optional<Address> wanted = Address::parse(given);
  // It may be a name, which only the resolver knows.
  if (choice.chosenByUser ? !wanted : route.empty()) return std::nullopt;
  pickFirst(host.host, choice, [&](const Interface& interface, const Address& address) {
    return wanted ? address == *wanted || (address.isLoopback() && wanted->isLoopback()) : interface.name == route;
  });
  return choice;
}

}  // namespace

bool BootstrapChoice::staysOnHost() const {
  return address.isLoopback() || interface.starts_with("docker") || interface.starts_with("virbr") ||
         interface.starts_with("br-");
}

std::vector<BootstrapChoice> bootstrapChoices(const Examination& host) {
  if (!host.variables || host.host.interfaces.empty()) return {};
  const Environment environment = host.environment();
  std::vector<BootstrapChoice> choices{choiceOfNccl(host.host, environment)};
  for (const auto& choice : {choiceOfGloo(host, environment), choiceOfRay(host, environment)})
    if (choice) choices.push_back(*choice);
  return choices;
}

bool isOnHalf(const Interface& interface, const HalfInfo& half) {
  return half.interface == interface.name ||
         (interface.index != 0 && std::ranges::count(half.gids, interface.index, &GidEntry::interfaceIndex) != 0);
}

bool isOnAHalf(const Interface& interface, const HostSnapshot& host) {
  return std::ranges::any_of(host.halves, [&](const HalfInfo& half) { return isOnHalf(interface, half); });
}

std::string managementInterface(const Examination& host) {
  const std::string route = host.system ? host.system->defaultRoute.value_or("") : "";
  BootstrapChoice choice;
  for (const Interface::Kind kind : {Interface::Kind::kWired, Interface::Kind::kBridge, Interface::Kind::kWireless})
    for (const bool withRoute : {true, false}) {
      const auto fits = [&](const Interface& interface, const Address& address) {
        return interface.kind == kind && address.isV4() && !isOnAHalf(interface, host.host) &&
               (withRoute ? interface.name == route : kind != Interface::Kind::kBridge);
      };
      if (pickFirst(host.host, choice, fits)) return choice.interface;
    }
  return "";
}

}  // namespace spark::inline tools
