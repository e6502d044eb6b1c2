// Which values of a scheduled computation share memory.
//
// Each value is a set of rectangles: bytes, over the time from their write to their last read.
// Values are coalesced into one buffer, each at an offset, when their rectangles do not overlap.
// Working on byte ranges lets one layer of a stacked array be rewritten in place while the other
// layers are still being read. In order of importance, the analysis coalesces
//   1. an update in place with its target,
//   2. a result with the buffer that the caller has for it,
//   3. a piece of an update or concatenation with its final position, and
//   4. an output with an operand that dies at the same step.
// The first two are required, so where they fail the analysis asks for a copy.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferry/passes/analysis/buffers/dataflow.h"

namespace ferry {

struct AliasedBuffer {
  MemorySpace space = MemorySpace::kDevice;
  int64_t size = 0;
  // The schedule positions between which it is in use, inclusive.
  int32_t first = 0;
  int32_t last = 0;
  // At most one of `constant` and the other two is set. With none, it is a temporary.
  std::optional<int32_t> parameter;
  std::optional<int32_t> result;
  const Instruction* constant = nullptr;
  bool is_transferred = false;  // Whether a transfer reads or writes it.

  bool is_temporary() const { return !parameter && !result && constant == nullptr; }
};

struct BufferPlace {
  int32_t buffer = -1;
  int64_t offset = 0;

  friend bool operator==(const BufferPlace&, const BufferPlace&) = default;
};

// A leaf that has to be copied first: an operand leaf of `step`, or, with no step, a result leaf.
struct NeededCopy {
  const FlowStep* step = nullptr;
  int32_t leaf = 0;
};

struct Aliasing {
  BufferPlace PlaceOf(const ByteView& view) const {
    return {places[view.value].buffer, places[view.value].offset + view.offset};
  }
  // Whether the piece's source is already where the piece goes.
  bool IsInPlace(const FlowStep& step, const StepOutput& output, const OutputPiece& piece) const {
    return piece.source &&
           PlaceOf(step.operands[*piece.source]) == PlaceOf({output.value, piece.offset});
  }
  // Whether the step has nothing left to do.
  bool IsFree(const FlowStep& step) const;

  std::vector<AliasedBuffer> buffers;
  std::vector<BufferPlace> places;  // By value.
  std::vector<NeededCopy> needed_copies;
};

enum class OperandReuse : uint8_t { kOn, kOff };  // Whether to do step 4.

Aliasing AnalyzeAliasing(const Dataflow& flow, OperandReuse reuse = OperandReuse::kOn);

}  // namespace ferry
