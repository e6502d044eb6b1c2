#include "ferry/passes/analysis/buffers/step_accesses.h"

#include <utility>

#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/buffers/in_place.h"
#include "ferry/passes/analysis/slices.h"
#include "ferry/support/range_map.h"

namespace ferry {
namespace {

// The bytes from the first to the last element that a slice reads of `array`.
ByteView TouchedBytes(const Instruction& instruction, ByteView array) {
  const Instruction& access = WrappedOperation(instruction);
  const Shape& shape = access.operand(0)->shape();
  if (access.shape().byte_size() == 0) return {array.value, array.offset, 0};
  const std::optional<Dims> starts = StaticStarts(instruction);
  if (!starts) return array;
  const Dims strides = RowMajorStrides(shape.dims());
  int64_t first = 0;
  int64_t span = 1;
  for (int64_t dim = 0; dim < shape.rank(); ++dim) {
    const int64_t step = access.Is(Opcode::kSlice) ? access.attrs<SliceAttrs>().strides[dim] : 1;
    first += (*starts)[dim] * strides[dim];
    span += (access.shape().dim(dim) - 1) * step * strides[dim];
  }
  const int width = ByteWidth(shape.type());
  return {array.value, array.offset + first * width, span * width};
}

// Whether static updates cover all of an uninitialised buffer before anything reads it.
bool IsFilledPieceByPiece(const Instruction& buffer) {
  if (!buffer.shape().is_array()) return false;
  RangeMap<bool> written;
  for (const Instruction* version = &buffer; version->users().size() == 1 && !version->is_root();) {
    const Instruction* update = version->users()[0];
    const std::optional<ElementRange> range = ContiguousRange(*update);
    if (!range || !WrappedOperation(*update).Is(Opcode::kDynamicUpdateSlice) ||
        update->operand(1) == version) {
      break;
    }
    written.Assign(range->begin, range->end, true);
    version = update->Is(Opcode::kAsyncStart) ? update->users()[0] : update;
  }
  int64_t covered = 0;
  const int64_t count = buffer.shape().element_count();
  written.Visit(0, count, [&](int64_t begin, int64_t end, bool) { covered += end - begin; });
  return covered == count;
}

// The parameter of a host computation that `result` is a partial update of.
std::optional<int32_t> UpdatedParameter(const Instruction* result) {
  while (result->Is(Opcode::kDynamicUpdateSlice) || result->Is(Opcode::kScatter) ||
         result->Is(Opcode::kReshape)) {
    result = result->operand(0);
  }
  if (!result->Is(Opcode::kParameter)) return std::nullopt;
  return result->parameter_number();
}

void DescribeUpdate(FlowStep& step) {
  StepOutput& output = step.outputs[0];
  output.target = 0;
  const std::optional<ElementRange> range = ContiguousRange(*step.instruction);
  if (!range) return;
  const int width = ByteWidth(step.operation->shape().type());
  output.pieces = {{range->begin * width, range->size() * width, /*source=*/1}};
  step.reads = {step.reads[1]};
}

void DescribeConcatenate(FlowStep& step) {
  const Instruction& concatenate = *step.operation;
  const DimSpan dims = concatenate.shape().dims();
  if (Product(dims.first(concatenate.dimensions()[0])) != 1) return;
  std::vector<OutputPiece> pieces;
  int64_t offset = 0;
  for (int32_t i = 0; i < step.operands.size(); ++i) {
    pieces.push_back({offset, step.operands[i].size, i});
    offset += step.operands[i].size;
  }
  step.outputs[0].pieces = std::move(pieces);
}

void DescribeHostCall(FlowStep& step) {
  const Instruction& call = *step.operation;
  const Instruction* root = call.callee()->root();
  for (StepOutput& output : step.outputs) {
    const Shape& shape = call.shape().is_tuple() ? call.shape().element(output.leaf) : call.shape();
    const std::optional<int32_t> updated =
        UpdatedParameter(root->Is(Opcode::kTuple) ? root->operand(output.leaf) : root);
    // A staged array is computed in another buffer than its own.
    if (updated && shape.on_host() && call.operand(*updated)->shape().on_host()) {
      output.preferred = updated;
    }
  }
}

}  // namespace

void DescribeAccesses(FlowStep& step) {
  const Instruction& operation = *step.operation;
  if (operation.Is(Opcode::kSlice) || operation.Is(Opcode::kDynamicSlice)) {
    step.reads[0].bytes = TouchedBytes(*step.instruction, step.operands[0]);
  } else if (operation.Is(Opcode::kDynamicUpdateSlice)) {
    DescribeUpdate(step);
  } else if (operation.Is(Opcode::kConcatenate)) {
    DescribeConcatenate(step);
  } else if (operation.IsCustomCall(kAllocateBuffer)) {
    if (IsFilledPieceByPiece(operation)) step.outputs[0].pieces.clear();
  } else if (operation.IsCustomCall(kHostExecute)) {
    DescribeHostCall(step);
  } else {
    for (StepOutput& output : step.outputs) output.target = UpdatedOperand(operation, output.leaf);
  }
}

}  // namespace ferry
