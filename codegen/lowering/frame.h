// From the values of a computation to the slices that its thunks use.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/codegen/lowering/launcher_scalars.h"
#include "ferry/codegen/lowering/program_assembler.h"

namespace ferry {

// What a caller gives the computation that it runs.
struct FrameBinding {
  std::vector<Slice> parameters;
  std::vector<ScalarExprPtr> known_parameters;  // See LauncherScalars.
  std::vector<Slice> results;                   // Those that have a buffer waiting.
  BySpace<Slice> block;                         // For its temporaries.
  int32_t loop = -1;                            // If it is a loop's body.
};

// One computation's values, at their final addresses.
class Frame {
 public:
  Frame(ProgramAssembler& assembler, const Computation* computation, FrameBinding binding);

  ProgramAssembler& assembler() const { return assembler_; }
  const Dataflow& flow() const { return flow_; }
  const Aliasing& aliasing() const { return aliasing_; }
  const LauncherScalars& scalars() const { return scalars_; }

  Slice SliceOf(const ByteView& view) const;
  PlacedSlice Placed(const ByteView& view) const {
    return {SliceOf(view), flow_.values()[view.value].space};
  }
  ByteView Whole(const StepOutput& output) const {
    return {output.value, 0, flow_.values()[output.value].size};
  }
  std::vector<Slice> Operands(const FlowStep& step) const;
  std::vector<Slice> Results(const FlowStep& step) const;  // Each leaf of the instruction.
  Slice Scratch(const FlowStep& step, MemorySpace space) const;

  // A formula where there is one, else a load from memory.
  ScalarExprPtr ScalarOf(const ByteView& view, ElementType type) const;

 private:
  ProgramAssembler& assembler_;
  const Dataflow& flow_;
  const Aliasing& aliasing_;
  const FrameLayout& layout_;
  FrameBinding binding_;
  LauncherScalars scalars_;
};

}  // namespace ferry
