// One accepted burst on its way into memory, piece by piece.
#pragma once

#include "tests/fabric/model/fabric.h"
#include "tests/fabric/model/objects.h"

namespace spark::fabric {

// Strict memory takes the pieces in ascending order, relaxed memory in any. A piece is a 128-byte line counted from
// the start of the write, or a word if the write is shorter than a line.
class Placement {
 public:
  static constexpr uint32_t kSteps = 3;

  Placement(Half& half, const MemoryRegion& region, Packet packet, uint64_t number);

  // How long the steps may take together.
  Duration spread() const;
  void step();
  void finish() { placeUpTo(pieces_); }
  bool finished() const { return placed_ == pieces_; }

  const uint32_t key;
  const bool relaxed;
  const uint64_t serial;  // in the order of arrival at its QP

 private:
  void placeUpTo(uint32_t count);

  Half& half_;
  Packet packet_;
  uint32_t pieceBytes_;
  uint32_t pieces_;
  uint32_t placed_ = 0;
  uint32_t steps_ = 0;
  uint32_t next_ = 0;
  uint32_t stride_ = 1;  // shares no factor with `pieces_`, so every piece gets its turn
};

}  // namespace spark::fabric
