#include "ferry/codegen/lowering/lower_steps.h"

#include <algorithm>
#include <utility>

#include "ferry/codegen/library_calls.h"
#include "ferry/ir/custom_calls.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/analysis/slices.h"
#include "ferry/passes/collectives/library_form.h"
#include "ferry/runtime/program/steps/collective_thunk.h"
#include "ferry/runtime/program/steps/custom_call_thunk.h"
#include "ferry/runtime/program/steps/kernel_thunk.h"
#include "ferry/runtime/program/steps/memory_thunks.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

bool IsBoxAccess(const Instruction& operation) {
  return operation.Is(Opcode::kSlice) || operation.Is(Opcode::kDynamicSlice) ||
         operation.Is(Opcode::kDynamicUpdateSlice);
}

bool IsWholeCopy(const Instruction& operation) {
  return operation.Is(Opcode::kCopy) || operation.Is(Opcode::kCopyStart);
}

bool IsMadeOfCopies(const FlowStep& step) {
  return step.outputs.size() == 1 && !step.outputs[0].pieces.empty() &&
         step.outputs[0].pieces[0].source.has_value();
}

bool TouchesHost(const FlowStep& step, const Dataflow& flow) {
  const auto on_host = [&](int32_t value) {
    return flow.values()[value].space == MemorySpace::kHost;
  };
  return std::ranges::any_of(step.operands, on_host, &ByteView::value) ||
         std::ranges::any_of(step.outputs, on_host, &StepOutput::value);
}

absl::Span<const ByteView> StartViews(const FlowStep& step) {
  return absl::MakeConstSpan(step.operands).last(StartOperands(*step.instruction).size());
}

std::unique_ptr<Thunk> LowerBoxCopy(const FlowStep& step, const Frame& frame) {
  const Instruction& operation = *step.operation;
  const Shape& array = operation.operand(0)->shape();
  ArrayBox box{.array_dims = array.dims(),
               .sizes = BoxSizes(operation),
               .element_bytes = ByteWidth(array.type())};
  if (operation.Is(Opcode::kSlice)) box.strides = operation.attrs<SliceAttrs>().strides;
  if (const std::optional<Dims> starts = StaticStarts(*step.instruction)) {
    for (const int64_t start : *starts) box.starts.push_back(ConstantExpr(start));
  } else {
    for (int64_t dim = 0; dim < array.rank(); ++dim) {
      const ElementType type = StartOperands(operation)[dim]->shape().type();
      box.starts.push_back(box.sizes[dim] == array.dim(dim)
                               ? ConstantExpr(0)
                               : frame.ScalarOf(StartViews(step)[dim], type));
    }
  }
  const PlacedSlice result = frame.Placed(frame.Whole(step.outputs[0]));
  const std::string& name = step.instruction->name();
  if (operation.Is(Opcode::kDynamicUpdateSlice)) {
    return std::make_unique<SliceCopyThunk>(name, SliceCopyThunk::Kind::kInsert, result,
                                            frame.Placed(step.operands[1]), std::move(box));
  }
  return std::make_unique<SliceCopyThunk>(name, SliceCopyThunk::Kind::kExtract,
                                          frame.Placed(step.operands[0]), result, std::move(box));
}

void LowerCopies(const FlowStep& step, const Frame& frame, ThunkSequence& thunks) {
  for (const StepOutput& output : step.outputs) {
    for (const OutputPiece& piece : output.pieces) {
      if (piece.size == 0 || frame.aliasing().IsInPlace(step, output, piece)) continue;
      thunks.push_back(std::make_unique<CopyThunk>(
          step.instruction->name(), frame.Placed(step.operands[piece.source.value_or(output.leaf)]),
          frame.Placed({output.value, piece.offset, piece.size})));
    }
  }
}

absl::Status LowerKernel(const FlowStep& step, const Frame& frame, ThunkSequence& thunks) {
  const std::vector<Slice> operands = frame.Operands(step);
  const std::vector<Slice> results = frame.Results(step);
  std::vector<SharedBuffer> shared;
  BufferUses arguments;
  for (const Slice& operand : operands) arguments.push_back(Reads(operand));
  for (int64_t output = 0; output < results.size(); ++output) {
    arguments.push_back(Writes(results[output]));
    for (int64_t operand = 0; operand < operands.size(); ++operand) {
      if (operands[operand] == results[output]) shared.push_back({output, operand});
    }
  }
  FERRY_ASSIGN_OR_RETURN(KernelPlan plan, frame.assembler().AddKernel(*step.operation, shared));
  if (plan.scratch_bytes > 0)
    arguments.push_back(Scratch(frame.Scratch(step, MemorySpace::kDevice)));
  if (!plan.launches.empty()) {
    thunks.push_back(std::make_unique<KernelThunk>(step.instruction->name(),
                                                   std::move(plan.launches), std::move(arguments)));
  }
  return absl::OkStatus();
}

std::unique_ptr<Thunk> LowerExternalCall(const FlowStep& step, const Frame& frame) {
  const Instruction& operation = *step.operation;
  CustomCallThunk::Call call{.target = operation.attrs<CustomCallAttrs>().target,
                             .config = BackendConfig(operation),
                             .has_side_effect = operation.HasSideEffect()};
  for (const Instruction* operand : operation.operands()) {
    for (const Shape& leaf : operand->shape().Leaves()) {
      call.operands.push_back({leaf, frame.SliceOf(step.operands[call.operands.size()])});
    }
  }
  const std::vector<Slice> results = frame.Results(step);
  for (const Shape& leaf : operation.shape().Leaves()) {
    call.results.push_back({leaf, results[call.results.size()]});
  }
  return std::make_unique<CustomCallThunk>(operation.name(), std::move(call));
}

// The device arrays among a host call's operands, then among its results.
std::vector<Shape> StagedShapes(const Instruction& call) {
  std::vector<Shape> shapes;
  for (const Instruction* operand : call.operands()) shapes.push_back(operand->shape());
  std::ranges::move(call.shape().Leaves(), std::back_inserter(shapes));
  std::erase_if(shapes, [](const Shape& shape) { return shape.on_host(); });
  return shapes;
}

}  // namespace

BySpace<int64_t> ScratchBytes(const FlowStep& step, const CompileOptions& options) {
  const Instruction& operation = *step.operation;
  BySpace<int64_t> bytes;
  if (operation.IsCustomCall(kHostExecute)) {
    for (const Shape& shape : StagedShapes(operation)) {
      bytes.host += RoundUp(shape.byte_size(), kBufferAlignment);
    }
  } else if (IsLibraryCall(operation)) {
    bytes.device = LibraryScratchBytes(operation, options);
  } else if (!IsBoxAccess(operation) && !IsWholeCopy(operation) && !IsMadeOfCopies(step) &&
             !operation.Is(Opcode::kCustomCall) && !operation.Has(kCollective)) {
    bytes.device = KernelCompiler::ScratchBytes(operation, options.target);
  }
  return bytes;
}

bool IsBoxCopy(const FlowStep& step, const Frame& frame) {
  const Instruction& operation = *step.operation;
  if (!IsBoxAccess(operation)) return false;
  if (TouchesHost(step, frame.flow())) return true;
  if (ContiguousRange(operation)) return true;
  return !operation.Is(Opcode::kSlice) &&
         IsContiguousBox(operation.operand(0)->shape().dims(), BoxSizes(operation)) &&
         std::ranges::all_of(StartViews(step), [&](const ByteView& start) {
           return frame.scalars().Find(start) != nullptr;
         });
}

absl::Status LowerPlainStep(const FlowStep& step, const Frame& frame, ThunkSequence& thunks) {
  const Instruction& operation = *step.operation;
  if (IsWholeCopy(operation) || IsMadeOfCopies(step)) {
    LowerCopies(step, frame, thunks);
  } else if (IsBoxCopy(step, frame)) {
    thunks.push_back(LowerBoxCopy(step, frame));
  } else if (operation.IsCustomCall(kAllocateBuffer)) {
    for (const Slice& result : frame.Results(step)) {
      thunks.push_back(std::make_unique<UninitializedThunk>(operation.name(), result));
    }
  } else if (IsExternalCustomCall(operation)) {
    thunks.push_back(LowerExternalCall(step, frame));
  } else if (TouchesHost(step, frame.flow())) {
    return ErrorAt(operation,
                   Cat("'", operation.name(), "' uses host memory, which only transfers ",
                       "and host compute can"));
  } else if (operation.Has(kCollective)) {
    FERRY_ASSIGN_OR_RETURN(CollectiveDescriptor collective, DescribeCollective(operation));
    thunks.push_back(std::make_unique<CollectiveThunk>(
        step.instruction->name(), std::move(collective),
        step.operands.empty() ? Slice() : frame.Operands(step)[0], frame.Results(step)[0]));
  } else if (IsLibraryCall(operation)) {
    FERRY_ASSIGN_OR_RETURN(
        std::unique_ptr<Thunk> thunk,
        LowerLibraryCall(operation, frame.Operands(step), frame.Results(step),
                         frame.Scratch(step, MemorySpace::kDevice), frame.assembler().options));
    thunks.push_back(std::move(thunk));
  } else {
    return LowerKernel(step, frame, thunks);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const HostCall>> LowerHostCall(const FlowStep& step,
                                                              const Frame& frame) {
  const Instruction& operation = *step.operation;
  int64_t staged = 0;
  const auto describe = [&](const Shape& shape, const ByteView& view) {
    HostOperand operand{shape, frame.SliceOf(view)};
    if (!shape.on_host()) {
      operand.staging = frame.Scratch(step, MemorySpace::kHost).Part(staged, view.size);
      staged += RoundUp(view.size, kBufferAlignment);
    }
    return operand;
  };
  auto call = std::make_shared<HostCall>();
  for (int64_t i = 0; i < operation.operand_count(); ++i) {
    call->arguments.push_back(describe(operation.operand(i)->shape(), step.operands[i]));
  }
  std::vector<InputOutputAlias> aliases;
  const std::vector<ShapeIndex> leaves = operation.shape().LeafIndices();
  for (const StepOutput& output : step.outputs) {
    const ShapeIndex& leaf = leaves[output.leaf];
    call->results.push_back(describe(operation.shape().at(leaf), frame.Whole(output)));
    const Slice& result = call->results.back().host_slice();
    const auto shared = std::ranges::find(call->arguments, result, &HostOperand::host_slice);
    if (result.size > 0 && shared != call->arguments.end()) {
      aliases.push_back({leaf, shared - call->arguments.begin()});
    }
  }
  FERRY_ASSIGN_OR_RETURN(call->program,
                         frame.assembler().HostProgram(operation, std::move(aliases)));
  return call;
}

}  // namespace ferry
