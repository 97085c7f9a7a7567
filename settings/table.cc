#include "settings/table.h"

#include "settings/profile.h"
#include "settings/values.h"
#include "spark/collnet_limits.h"
#include "spark/nccl_abi.h"
#include "spark/text.h"

namespace spark::inline settings {
namespace {

template <class Member, class Value>
bool assignWithin(Member& member, const std::optional<Value>& value, Value least, Value most) {
  if (!value || *value < least || *value > most) return false;
  member = static_cast<Member>(*value);
  return true;
}

std::string rangeText(int least, int most) { return format("a whole number from %d to %d", least, most); }

SettingType count(int Settings::*member, int least, int most) {
  return {rangeText(least, most),
          [=](const std::string& text, Settings& settings) {
            return assignWithin<int, int64_t>(settings.*member, parseCount(text), least, most);
          },
          [=](const Settings& settings) { return std::to_string(settings.*member); }};
}

SettingType onOrOff(bool Settings::*member) {
  return {"1, true, on or yes; 0, false, off or no",
          [=](const std::string& text, Settings& settings) {
            return assignWithin(settings.*member, parseSwitch(text), false, true);
          },
          [=](const Settings& settings) { return settings.*member ? "1" : "0"; }};
}

template <class Mode>
SettingType mode(Mode Settings::*member) {
  return {
      "auto, always or never",
      [=](const std::string& text, Settings& settings) {
        const std::string word = lowerCase(text);
        const std::optional<bool> on = parseSwitch(text);
        if (word != "auto" && word != "always" && word != "never" && !on) return false;
        settings.*member = word == "auto" ? Mode::kAuto : on.value_or(word == "always") ? Mode::kAlways : Mode::kNever;
        return true;
      },
      [=](const Settings& settings) {
        return settings.*member == Mode::kAuto ? "auto" : settings.*member == Mode::kAlways ? "always" : "never";
      }};
}

SettingType duration(Duration Settings::*member, Duration least, Duration most) {
  return {"a time from " + durationText(least) + " to " + durationText(most) +
              ", in seconds or with ms, s, m or h, as in 1m30s",
          [=](const std::string& text, Settings& settings) {
            return assignWithin(settings.*member, parseDuration(text), least, most);
          },
          [=](const Settings& settings) { return durationText(settings.*member); }};
}

// The member holds 0 for auto.
SettingType sizeOrAuto(size_t Settings::*member, int64_t least, int64_t most) {
  return {"auto, or a size from " + sizeText(least) + " to " + sizeText(most) + ", in bytes or with K, M or G",
          [=](const std::string& text, Settings& settings) {
            const std::optional<int64_t> bytes = lowerCase(text) == "auto" ? 0 : parseSize(text);
            return assignWithin(settings.*member, bytes, bytes == 0 ? 0 : least, most);
          },
          [=](const Settings& settings) { return settings.*member ? sizeText(settings.*member) : "auto"; }};
}

SettingType portList(PortList Settings::*member) {
  return {"a list such as a+b,c+d, with one or two RDMA devices for each port and none named twice",
          [=](const std::string& text, Settings& settings) {
            const std::optional<PortList> ports = parsePorts(text);
            if (ports) settings.*member = *ports;
            return ports.has_value();
          },
          [=](const Settings& settings) { return portsText(settings.*member); }};
}

SettingType profileLine(std::string Settings::*member) {
  return {"the whole line that spark-net tune prints, or none",
          [=](const std::string& text, Settings& settings) {
            const bool none = lowerCase(text) == "none" || parseSwitch(text) == false;
            settings.*member = none ? "" : parseProfile(text).text();
            return true;
          },
          [=](const Settings& settings) { return settings.*member; }};
}

SettingType ncclText(std::string Settings::*member) {
  return {"as in NCCL",
          [=](const std::string& text, Settings& settings) {
            settings.*member = text;
            return true;
          },
          [=](const Settings& settings) { return settings.*member; }};
}

SettingType ncclNumber(int Settings::*member, int most) {
  return {rangeText(0, most),
          [=](const std::string& text, Settings& settings) {
            return assignWithin<int, int64_t>(settings.*member, parseNcclInteger(text), 0, most);
          },
          [=](const Settings& settings) { return std::to_string(settings.*member); }};
}

SettingType ncclOptionalNumber(std::optional<int> Settings::*member, int most) {
  return {rangeText(0, most) + ", or -1 for none",
          [=](const std::string& text, Settings& settings) {
            int value = 0;
            if (!assignWithin<int, int64_t>(value, parseNcclInteger(text), -1, most)) return false;
            if (value >= 0) settings.*member = value;
            return true;
          },
          [=](const Settings& settings) { return settings.*member ? std::to_string(*(settings.*member)) : ""; }};
}

SettingType ncclSwitch(bool Settings::*member) {
  return {"0 or 1",
          [=](const std::string& text, Settings& settings) {
            const std::optional<int64_t> value = parseNcclInteger(text);
            if (value) settings.*member = *value != 0;
            return value.has_value();
          },
          [=](const Settings& settings) { return settings.*member ? "1" : "0"; }};
}

SettingType ncclRelaxedOrdering() {
  return {"0, 1 or 2",
          [](const std::string& text, Settings& settings) {
            int value = 0;
            if (!assignWithin<int, int64_t>(value, parseNcclInteger(text), 0, 2)) return false;
            if (value == 0) settings.relaxedOrdering = RelaxedOrdering::kNever;
            return true;
          },
          [](const Settings& settings) { return settings.relaxedOrdering == RelaxedOrdering::kNever ? "0" : "2"; }};
}

}  // namespace

std::vector<Setting> settingsTable() {
  return {
      {"NCCL_SPARK_PORTS", portList(&Settings::ports),
       "Which RDMA devices are the two halves of one port. Other devices are grouped by what the hardware reports."},
      {"NCCL_SPARK_QPS_PER_HALF", count(&Settings::qpsPerHalf, 1, kMaxQpsPerHalf),
       "How many queue pairs a connection opens on each half."},
      {"NCCL_SPARK_RELAXED_ORDERING", mode(&Settings::relaxedOrdering),
       "Whether data uses relaxed PCIe ordering. With auto it does, and the tuner avoids NCCL's LL128 protocol. With "
       "always, NCCL may also choose LL128."},
      {"NCCL_SPARK_CHANNELS", count(&Settings::channels, 0, nccl::kMaxChannels),
       "The most channels that NCCL may use. 0 sets no cap. NCCL_MAX_NCHANNELS overrides it."},
      {"NCCL_SPARK_TUNER", onOrOff(&Settings::tuner),
       "Whether the plugin's tuner chooses NCCL's algorithms, protocols and channel counts."},
      {"NCCL_SPARK_RELAY", onOrOff(&Settings::relay),
       "Whether ranks that share no cable may send through the ranks between them, by RDMA."},
      {"NCCL_SPARK_TCP_FALLBACK", mode(&Settings::tcpFallback),
       "Whether two hosts with no RDMA path may use TCP. auto allows it if either host has two ports up, with "
       "NCCL_IB_DISABLE=1, and after a link has failed."},
      {"NCCL_SPARK_RECOVERY_TIMEOUT", duration(&Settings::recoveryTimeout, 0s, 24h),
       "How long a connection that has lost every path waits before NCCL gets an error."},
      {"NCCL_SPARK_STRIPE_THRESHOLD", sizeOrAuto(&Settings::stripeThreshold, 256, 1 << 30),
       "Messages of this size or more are split over both halves. auto derives the size from the link speed."},
      {"NCCL_SPARK_HOLD_CPU_LATENCY", onOrOff(&Settings::holdCpuLatency),
       "Whether the host's CPUs are kept out of deep idle states, through /dev/cpu_dma_latency, while traffic flows "
       "between hosts."},
      {kProfileVariable, profileLine(&Settings::profile),
       "The choices that spark-net tune measured to be faster than the defaults. It replaces a saved profile. Every "
       "other setting overrides it."},

      {"NCCL_IB_HCA", ncclText(&Settings::ibHca),
       "The RDMA devices to use. The plugin ignores the list if no device in it reaches a peer."},
      {"NCCL_IB_GID_INDEX", ncclOptionalNumber(&Settings::gidIndex, 65535),
       "The GID to try first. The plugin ignores it if it does not reach the peer, or is untagged IPv4 in a subnet "
       "that two halves share."},
      {"NCCL_IB_TC", ncclOptionalNumber(&Settings::trafficClass, 255),
       "The traffic class. It overrides that of the communicator."},
      {"NCCL_IB_SL", ncclOptionalNumber(&Settings::serviceLevel, 15), "The service level."},
      {"NCCL_IB_PKEY", ncclNumber(&Settings::pkeyIndex, 65535), "The index of the partition key."},
      {"NCCL_IB_TIMEOUT", ncclNumber(&Settings::ackTimeout, 31),
       "The NIC waits 4.096 microseconds times two to this power for an acknowledgement."},
      {"NCCL_IB_RETRY_CNT", ncclNumber(&Settings::retryCount, 7), "How often the NIC repeats an unanswered packet."},
      {"NCCL_IB_PCI_RELAXED_ORDERING", ncclRelaxedOrdering(),
       "0 means NCCL_SPARK_RELAXED_ORDERING=never, unless that is set."},
      {"NCCL_IB_ECE_ENABLE", ncclSwitch(&Settings::ece),
       "0 on either of two hosts turns off ECE (enhanced connection establishment), by which their NICs agree on "
       "congestion control."},
      {"NCCL_IB_DISABLE", ncclSwitch(&Settings::ibDisable),
       "1 uses TCP instead of RDMA, and does not load libibverbs."},
      {"NCCL_SOCKET_IFNAME", ncclText(&Settings::socketInterfaces),
       "The interfaces for the plugin's TCP connections between hosts."},
      {"NCCL_HOSTID", ncclText(&Settings::hostId), "Processes whose values differ count as different hosts."},
      {"NCCL_CUMEM_ENABLE", ncclSwitch(&Settings::cuMem),
       "0 makes NCCL connect at start-up. On a ring, a connection that has no path then fails only if it is used."},
      {"NCCL_RUNTIME_CONNECT", ncclSwitch(&Settings::runtimeConnect), "0 has the same effect as NCCL_CUMEM_ENABLE=0."},
      {kCollNetVariable, ncclSwitch(&Settings::collNet),
       "1 turns on the one-step all-reduce (CollNet), for three or more hosts."},
  };
}

}  // namespace spark::inline settings
