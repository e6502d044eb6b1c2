#include "ferry/passes/analysis/kernels/kernel_analysis.h"

#include <algorithm>
#include <ranges>

#include "ferry/ir/computation.h"
#include "ferry/ir/convolution.h"
#include "ferry/passes/analysis/slices.h"

namespace ferry {
namespace {

// Finds the heroes and the domain that they imply. Returns whether they agree on it.
bool FindHeroes(const KernelBody& body, KernelAnalysis& kernel) {
  for (const Instruction* member : body.members) {
    const std::optional<RowGeometry> rows = ParallelReduction(*member);
    const std::optional<TransposeGeometry> transpose = TiledTranspose(*member);
    if (!rows && !transpose) continue;
    if (kernel.heroes.empty()) {
      kernel.rows = rows.value_or(RowGeometry{});
      kernel.transpose = transpose.value_or(TransposeGeometry{});
      kernel.element_count = ElementCount(*member->operand(0));
      kernel.kind = transpose              ? FusionKind::kTranspose
                    : rows->minor_is_along ? FusionKind::kRowReduction
                                           : FusionKind::kColumnReduction;
    } else if (rows != kernel.rows && transpose != kernel.transpose) {
      return false;
    }
    kernel.heroes.push_back(member);
  }
  return true;
}

// Marks where each output is written. Returns whether all of them fit the domain.
bool PlaceOutputs(const KernelBody& body, KernelAnalysis& kernel) {
  for (const Instruction* output : body.outputs) {
    const bool updates = output->Is(Opcode::kDynamicUpdateSlice);
    if (updates) kernel.update = output;
    const int64_t count = ElementCount(updates ? *output->operand(1) : *output);
    if (kernel.heroes.empty() && output == body.outputs.front()) kernel.element_count = count;
    if (count == kernel.element_count) {
      kernel.uses[output].access = kAtElement;
    } else if (kernel.reduces() && count == kernel.rows.row_count()) {
      kernel.uses[output].access = kAtRow;
    } else {
      return false;
    }
  }
  return kernel.update == nullptr || (body.outputs.size() == 1 && !kernel.reduces());
}

bool FillsRows(const Instruction& member, const RowGeometry& rows) {
  if (!member.Is(Opcode::kBroadcast) || !std::ranges::is_sorted(member.dimensions())) return false;
  const Shape& shape = member.shape();
  return ElementCount(*member.operand(0)) == rows.row_count() &&
         RowGeometry::Of(shape.dims(), OtherDims(shape.rank(), member.dimensions())) == rows;
}

// Whether `member` slices out the very elements that `update` replaces.
bool SlicesUpdatedWindow(const Instruction& member, const Instruction* update) {
  return update != nullptr && member.Is(Opcode::kDynamicSlice) &&
         member.operand(0) == update->operand(0) && BoxSizes(member) == BoxSizes(*update) &&
         StartOperands(member) == StartOperands(*update);
}

// Where an operand is needed, given that `member` is needed at `access`.
uint8_t OperandAccess(const KernelAnalysis& kernel, const Instruction& member, uint8_t access,
                      int64_t operand) {
  if (&member == kernel.update) return operand == 0 ? 0 : operand == 1 ? kAtElement : kElsewhere;
  if (PreservesPositions(member, operand)) return access;
  if (ParallelReduction(member) && operand < member.operand_count() / 2) return kAtElement;
  if (access == kAtElement) {
    if (kernel.reduces() && FillsRows(member, kernel.rows)) return kAtRow;
    if (operand == 0 && SlicesUpdatedWindow(member, kernel.update)) return 0;
  }
  return kElsewhere;
}

// Other threads may already have overwritten whatever else the kernel would read of its target.
bool UpdatesSafely(const KernelBody& body, const KernelAnalysis& kernel) {
  const Instruction& target = *kernel.update->operand(0);
  if (std::ranges::count(body.inputs, &target) == 0) return false;
  const uint8_t harmless = ElementCount(target) == kernel.element_count ? kAtElement : 0;
  return ElementCount(target) == 1 || (kernel.UseOf(target).access & ~harmless) == 0;
}

void NumberStages(const KernelBody& body, KernelAnalysis& kernel) {
  auto next_hero = kernel.heroes.begin();
  for (const Instruction* member : body.members) {
    int stage = 0;
    for (const Instruction* operand : member->operands()) {
      stage = std::max(stage, kernel.UseOf(*operand).stage);
    }
    if (next_hero != kernel.heroes.end() && *next_hero == member) {
      ++stage;
      ++next_hero;
    }
    KernelAnalysis::Use& use = kernel.uses[member];
    use.stage = stage;
    if (kernel.reduces() && stage > 0 && (use.access & kAtElement) != 0)
      kernel.revisits_rows = true;
  }
}

}  // namespace

bool HasIndexedForm(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kConvolution:
      return !IsLibraryConvolution(instruction);
    case Opcode::kDot:
    case Opcode::kIota:
    case Opcode::kReduce:
    case Opcode::kReduceWindow:
      return true;
    case Opcode::kConstant:
      return instruction.shape().is_array() && instruction.shape().rank() == 0;
    case Opcode::kBitcast:
      return false;
    default:
      return instruction.shape().is_array() &&
             (instruction.Has(kElementwise) || instruction.Has(kMovesData));
  }
}

KernelBody KernelBody::Of(const Instruction& step) {
  if (!step.Is(Opcode::kFusion)) {
    return {{&step}, {step.operands().begin(), step.operands().end()}, {&step}};
  }
  const Computation& fused = *step.callee();
  const Instruction* root = fused.root();
  KernelBody body = {.inputs = {fused.parameters().begin(), fused.parameters().end()},
                     .outputs = {root}};
  if (root->Is(Opcode::kTuple)) {
    body.outputs.assign(root->operands().begin(), root->operands().end());
  }
  for (const Instruction* member : fused.PostOrder()) {
    if (!member->Is(Opcode::kParameter) && !member->Is(Opcode::kTuple)) {
      body.members.push_back(member);
    }
  }
  return body;
}

KernelAnalysis::Use KernelAnalysis::UseOf(const Instruction& value) const {
  const auto found = uses.find(&value);
  return found == uses.end() ? Use{} : found->second;
}

const Instruction* MemberWithoutKernel(const KernelBody& body) {
  for (const Instruction* member : body.members) {
    if (!HasIndexedForm(*member) && !member->Is(Opcode::kGetTupleElement)) return member;
  }
  return nullptr;
}

std::optional<KernelAnalysis> AnalyzeKernel(const KernelBody& body) {
  KernelAnalysis kernel;
  kernel.uses.reserve(body.members.size() + body.inputs.size());
  if (!FindHeroes(body, kernel) || !PlaceOutputs(body, kernel)) return std::nullopt;
  for (const Instruction* member : std::views::reverse(body.members)) {
    if (member->Is(Opcode::kDynamicUpdateSlice) && member != kernel.update) return std::nullopt;
    const uint8_t access = kernel.UseOf(*member).access;
    for (int64_t i = 0; i < member->operand_count(); ++i) {
      kernel.uses[member->operand(i)].access |= OperandAccess(kernel, *member, access, i);
    }
  }
  const uint8_t home = kernel.reduces() ? kAtRow : kAtElement;
  for (const Instruction* hero : kernel.heroes) {
    if (kernel.UseOf(*hero).access != home) return std::nullopt;
  }
  if (kernel.update != nullptr && !UpdatesSafely(body, kernel)) return std::nullopt;
  if (!kernel.heroes.empty()) NumberStages(body, kernel);
  if (kernel.revisits_rows && kernel.kind != FusionKind::kRowReduction) return std::nullopt;
  return kernel;
}

}  // namespace ferry
