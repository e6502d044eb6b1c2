#include "ferry/codegen/emitters/row_program.h"

#include <algorithm>

#include "ferry/codegen/emitters/inner_loops.h"
#include "ferry/codegen/scalar/convert.h"
#include "ferry/ir/computation.h"
#include "ferry/passes/analysis/kernels/library_types.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

using Role = ReductionPass::Role;

int64_t Arity(const Instruction& reduce) { return reduce.operand_count() / 2; }

// The operation that result `i` of the reducer applies to its own two arguments, if that is all.
std::optional<Opcode> PlainCombiner(const Instruction& reduce, int64_t i) {
  const Computation& reducer = *reduce.callee();
  const Instruction* result = reducer.root();
  if (result->Is(Opcode::kTuple)) result = result->operand(i);
  const Instructions arguments = {reducer.parameter(i), reducer.parameter(Arity(reduce) + i)};
  if (!std::ranges::is_permutation(result->operands(), arguments)) return std::nullopt;
  return result->opcode();
}

bool IsWidenedSum(const Instruction& reduce) {
  const ElementType type = reduce.operand(0)->shape().type();
  return Arity(reduce) == 1 && WidenedType(type) != type &&
         PlainCombiner(reduce, 0) == Opcode::kAdd;
}

ElementType AccumulatorType(const Instruction& reduce, int64_t i) {
  const ElementType type = reduce.operand(i)->shape().type();
  return IsWidenedSum(reduce) ? WidenedType(type) : type;
}

Elements CombineOne(const Instruction& reduce, ElementSpan a, ElementSpan b) {
  if (IsWidenedSum(reduce)) return {{a[0].type, a[0].value + b[0].value}};
  return EmitReducer(reduce, a, b);
}

int64_t ScratchArrayBytes(const ReductionPass& pass, ElementType type) {
  return RoundUp(pass.rows.row_count() * pass.pieces * ByteWidth(type), kKernelAlignment);
}

}  // namespace

ReductionPass ReductionPass::First(const AnalyzedStep& step, int64_t pieces) {
  return {&step, pieces == 1 ? Role::kWhole : Role::kPieces, step.analysis.rows, pieces};
}

ReductionPass ReductionPass::Second() const {
  Dims groups = {rows.row_count(), pieces};
  if (!rows.minor_is_along) std::ranges::reverse(groups);
  return {step, Role::kTotals, {groups, rows.minor_is_along}, pieces};
}

int64_t ReductionPass::ScratchBytes() const {
  if (role == Role::kWhole) return 0;
  int64_t bytes = 0;
  for (const ElementType type : AccumulatorTypes(*step)) bytes += ScratchArrayBytes(*this, type);
  return bytes;
}

Index ReductionPass::Position(const Index& row, const Index& column) const {
  Dims across = rows.groups;
  Dims along = rows.groups;
  for (int64_t i = 0; i < rows.groups.size(); ++i) (rows.runs_along(i) ? across : along)[i] = 1;
  Coordinates at = Delinearize(row, across);
  const Coordinates in_row = Delinearize(column, along);
  for (size_t i = 0; i < at.size(); ++i) at[i] = at[i] + in_row[i];
  return Linearize(at, rows.groups);
}

std::vector<ElementType> AccumulatorTypes(const AnalyzedStep& step) {
  std::vector<ElementType> types;
  for (const Instruction* reduce : step.analysis.heroes) {
    for (int64_t i = 0; i < Arity(*reduce); ++i) types.push_back(AccumulatorType(*reduce, i));
  }
  return types;
}

int64_t AccumulatorBytes(const AnalyzedStep& step) {
  int64_t bytes = 0;
  for (const ElementType type : AccumulatorTypes(step)) bytes += ByteWidth(type);
  return bytes;
}

RowProgram::RowProgram(StepKernel& kernel, const ReductionPass& pass)
    : kernel_(kernel), pass_(pass) {
  const KernelAnalysis& analysis = kernel.step().analysis;
  for (const Instruction* reduce : analysis.heroes) {
    const int stage = analysis.UseOf(*reduce).stage;
    if (stage > stage_count()) stages_.resize(stage);
    stages_[stage - 1].push_back(reduce);
  }
}

bool RowProgram::writes_elements() const {
  return pass_.role != Role::kTotals && kernel_.HasOutputs(kAtElement);
}

bool RowProgram::needs_final_sweep() const {
  return writes_elements() && kernel_.step().analysis.revisits_rows;
}

Elements RowProgram::Initial(const Instruction& reduce) {
  Elements initial;
  for (int64_t i = 0; i < Arity(reduce); ++i) {
    const Element given = kernel_.evaluator().OperandAt(reduce, Arity(reduce) + i, 0);
    initial.push_back(Convert(given, AccumulatorType(reduce, i)));
  }
  return initial;
}

// HLO lets every thread start from the initial value. Where that would count it many times and the
// true identity is known, they start from that instead, and Finish brings in the initial value.
Elements RowProgram::Identity(int stage, int64_t lanes) {
  Elements identity;
  for (const Instruction* reduce : stages_[stage]) {
    Elements start = Initial(*reduce);
    for (int64_t i = 0; i < Arity(*reduce); ++i) {
      const std::optional<Opcode> combiner = PlainCombiner(*reduce, i);
      if (combiner == Opcode::kAdd || combiner == Opcode::kXor || combiner == Opcode::kMultiply) {
        const double neutral = combiner == Opcode::kMultiply ? 1 : -0.0;
        start[i] =
            ConstantElement(kernel_.space().builder(), Literal::FromDouble(start[i].type, neutral));
      }
      identity.push_back(Splat(start[i], lanes));
    }
  }
  return identity;
}

Elements RowProgram::Read(int stage, const Index& position) {
  Elements elements;
  if (pass_.role == Role::kTotals) {
    for (const ArrayView& array : ScratchArrays()) elements.push_back(array.Load(position));
    return elements;
  }
  for (const Instruction* reduce : stages_[stage]) {
    for (int64_t i = 0; i < Arity(*reduce); ++i) {
      const Element element = kernel_.evaluator().OperandAt(*reduce, i, position);
      elements.push_back(Splat(Convert(element, AccumulatorType(*reduce, i)), position.lanes()));
    }
  }
  return elements;
}

Elements RowProgram::Combine(int stage, ElementSpan a, ElementSpan b) const {
  Elements combined;
  for (const Instruction* reduce : stages_[stage]) {
    const size_t first = combined.size();
    const size_t count = Arity(*reduce);
    const Elements one = CombineOne(*reduce, a.subspan(first, count), b.subspan(first, count));
    combined.insert(combined.end(), one.begin(), one.end());
  }
  return combined;
}

Elements RowProgram::CombineLanes(int stage, Elements partial) const {
  for (int64_t half = partial.front().lanes() / 2; half >= 1; half /= 2) {
    Elements low;
    Elements high;
    for (const Element& element : partial) {
      low.push_back(ExtractLanes(element, 0, half));
      high.push_back(ExtractLanes(element, half, half));
    }
    partial = Combine(stage, low, high);
  }
  return partial;
}

void RowProgram::Finish(int stage, ElementSpan partial) {
  if (pass_.role == Role::kPieces) {
    piece_result_.assign(partial.begin(), partial.end());
    return;
  }
  for (const Instruction* reduce : stages_[stage]) {
    Elements result = CombineOne(*reduce, Initial(*reduce), partial.first(Arity(*reduce)));
    partial.remove_prefix(result.size());
    result[0] = Convert(result[0], ArrayShape(*reduce).type());
    kernel_.evaluator().Bind(*reduce, result);
  }
}

void RowProgram::WriteRow(const Index& row, const Index& piece) {
  if (pass_.role != Role::kPieces) return kernel_.WriteOutputs(kAtRow, row);
  const std::vector<ArrayView> arrays = ScratchArrays();
  const Index position = pass_.Second().Position(row, piece);
  for (size_t i = 0; i < arrays.size(); ++i) arrays[i].Store(piece_result_[i], position);
}

std::vector<ArrayView> RowProgram::ScratchArrays() {
  KernelBuilder& b = kernel_.space().builder();
  std::vector<ArrayView> arrays;
  int64_t offset = 0;
  for (const ElementType type : AccumulatorTypes(kernel_.step())) {
    arrays.emplace_back(kernel_.space(), type,
                        b.Advance(kernel_.scratch(), Scalar::kI8, b.Int(Scalar::kI64, offset)));
    offset += ScratchArrayBytes(pass_, type);
  }
  return arrays;
}

}  // namespace ferry
