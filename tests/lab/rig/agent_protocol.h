// What the harness and a guest's agent say to each other. They use a serial port, which no network fault touches.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>

namespace spark::lab {

struct AgentMessage {
  enum Kind : uint32_t {
    // To the agent
    kStart,   // text is a shell command
    kInput,   // text is for its standard input
    kSignal,  // text is a number, for its process group
    // From the agent
    kReady,
    kOutput,
    kErrors,
    kEnded,  // text is the exit status, or 128 plus the signal
  };

  Kind kind = kReady;
  uint32_t job = 0;
  std::string text;

  std::string encode() const {
    const Header header{kind, job, static_cast<uint32_t>(text.size())};
    return std::string(reinterpret_cast<const char*>(&header), sizeof header) + text;
  }

  // Removes the first message from the stream, if it is all there.
  static std::optional<AgentMessage> takeFrom(std::string& stream) {
    Header header;
    if (stream.size() < sizeof header) return std::nullopt;
    std::memcpy(&header, stream.data(), sizeof header);
    if (stream.size() < sizeof header + header.length) return std::nullopt;
    AgentMessage message{header.kind, header.job, stream.substr(sizeof header, header.length)};
    stream.erase(0, sizeof header + header.length);
    return message;
  }

 private:
  struct Header {
    Kind kind;
    uint32_t job;
    uint32_t length;
  };
};

}  // namespace spark::lab
