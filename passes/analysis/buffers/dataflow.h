// A scheduled computation as the runtime will see it: steps that read and define arrays, with the
// tuples, reshapes and contiguous slices between them resolved to byte ranges.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/module.h"

namespace ferry {

// Kernels use 16-byte accesses, so only a slice that starts at a multiple of this is a free view.
inline constexpr int64_t kViewAlignment = 16;

// One array: a leaf of a parameter, a constant, or a leaf that a step defines.
struct ArrayValue {
  Instruction* definer = nullptr;
  int64_t size = 0;
  MemorySpace space = MemorySpace::kDevice;
  int32_t step = -1;    // Negative for parameters and constants.
  int32_t output = -1;  // Among that step's outputs.
};

// Bytes of a value.
struct ByteView {
  int32_t value = -1;
  int64_t offset = 0;
  int64_t size = 0;

  friend bool operator==(const ByteView&, const ByteView&) = default;
};

// Bytes of an output that its step writes.
struct OutputPiece {
  int64_t offset = 0;
  int64_t size = 0;
  // The operand leaf that it is a plain copy of. If that is computed in place, nothing is left to
  // do.
  std::optional<int32_t> source;
};

struct StepOutput {
  int32_t value = -1;
  int32_t leaf = 0;  // Of the instruction's result.
  std::vector<OutputPiece> pieces;
  // The operand leaf whose buffer the output must take over, and whose other bytes it keeps.
  std::optional<int32_t> target;
  // An operand leaf whose buffer would save the step a copy.
  std::optional<int32_t> preferred;
};

struct StepRead {
  int32_t operand = 0;  // A leaf, as in FlowStep::operands.
  ByteView bytes;       // For a slice, only the range that it touches.
};

struct FlowStep {
  Instruction* instruction = nullptr;
  // What runs: the instruction, or the one that its async-start wraps.
  const Instruction* operation = nullptr;
  int32_t position = 0;            // In the schedule.
  int32_t until = 0;               // The position of its done, or its own.
  std::vector<ByteView> operands;  // The leaves of each operand in turn.
  std::vector<StepRead> reads;
  std::vector<StepOutput> outputs;
};

// How a computation's caller lends it buffers. Parameters are read-only unless they are donors.
struct Handover {
  struct Result {
    // The parameter leaf that is in this result's buffer on entry.
    std::optional<int32_t> donor;
    // Whether the caller has a buffer waiting. Not so for a loop's predicate or invariant slots.
    bool has_buffer = true;
  };
  std::vector<Result> results;
  int32_t ring_size = 1;  // Of a loop body's transfer buffers; see RingSize.
};

class Dataflow {
 public:
  Computation& computation() const { return *computation_; }
  const Instructions& order() const { return order_; }
  const std::vector<ArrayValue>& values() const { return values_; }
  const std::vector<FlowStep>& steps() const { return steps_; }
  const Handover& handover() const { return handover_; }

  const std::vector<int32_t>& parameter_values() const { return parameter_values_; }  // By leaf.
  // An asynchronous start has the leaves of its done.
  const std::vector<ByteView>& LeavesOf(const Instruction* instruction) const;
  const std::vector<ByteView>& results() const { return LeavesOf(computation_->root()); }
  const FlowStep* StepOf(const Instruction* instruction) const;  // Null if it runs nothing.

  bool IsWhole(const ByteView& view) const { return view.size == values_[view.value].size; }

 private:
  friend class DataflowBuilder;

  struct Node {
    std::vector<ByteView> leaves;
    std::vector<int32_t> element_starts;  // Of a tuple: where each element's leaves begin.
    int32_t step = -1;
  };

  Computation* computation_ = nullptr;
  Instructions order_;
  std::vector<ArrayValue> values_;
  std::vector<FlowStep> steps_;
  std::vector<int32_t> parameter_values_;
  absl::flat_hash_map<const Instruction*, Node> nodes_;
  Handover handover_;
};

// The dataflow of each control-flow computation. Calls are inlined, and every loop and branch
// computation has one caller. Any change to a computation invalidates its part.
class ModuleDataflow {
 public:
  explicit ModuleDataflow(const Module& module);

  const std::vector<std::unique_ptr<Dataflow>>& callees_first() const { return flows_; }
  const Dataflow& of(const Computation* computation) const { return *index_.at(computation); }

 private:
  std::vector<std::unique_ptr<Dataflow>> flows_;
  absl::flat_hash_map<const Computation*, Dataflow*> index_;
};

// For each leaf of the entry's result, the parameter leaf that is donated to it.
std::vector<std::optional<int32_t>> DonatedLeaves(const Module& module);

}  // namespace ferry
