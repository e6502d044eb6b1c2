#include "ferry/passes/collectives/form_reduce_scatter.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "ferry/ir/builder.h"
#include "ferry/ir/devices.h"
#include "ferry/ir/interpreter.h"
#include "ferry/passes/analysis/slices.h"

namespace ferry {
namespace {

// The partitioner's offsets are a few lookups in tables with an entry for each device.
constexpr int kDeepestFormula = 32;

// What instructions that depend only on the rank come to on each device.
class RankValues {
 public:
  explicit RankValues(int64_t ranks) : ranks_(ranks) {}

  // Empty if it depends on more.
  const std::vector<Literal>& of(const Instruction& value, int depth = 0) {
    if (const auto known = values_.find(&value); known != values_.end()) return known->second;
    std::vector<Literal> found = Evaluate(value, depth);
    return values_[&value] = std::move(found);
  }

 private:
  std::vector<Literal> Evaluate(const Instruction& value, int depth) {
    const bool is_plain = value.Has(kElementwise) || value.Has(kMovesData) ||
                          value.Is(Opcode::kIota) || value.Is(Opcode::kConstant) ||
                          value.Is(Opcode::kPartitionId);
    if (!is_plain || depth > kDeepestFormula || !value.shape().is_array() ||
        value.shape().element_count() > ranks_) {
      return {};
    }
    for (const Instruction* operand : value.operands()) {
      if (of(*operand, depth + 1).empty()) return {};
    }
    std::vector<Literal> results;
    for (int64_t rank = 0; rank < ranks_; ++rank) {
      if (value.Is(Opcode::kPartitionId)) {
        results.push_back(Literal::FromInteger(ElementType::kU32, rank));
        continue;
      }
      std::vector<Literal> operands;
      for (const Instruction* operand : value.operands()) operands.push_back(of(*operand)[rank]);
      absl::StatusOr<std::vector<Literal>> result = Interpret(value, operands);
      if (!result.ok()) return {};
      results.push_back(std::move(result->front()));
    }
    return results;
  }

  const int64_t ranks_;
  absl::node_hash_map<const Instruction*, std::vector<Literal>> values_;
};

Instruction* OnlyUser(const Instruction& value) {
  return value.users().size() == 1 && !value.is_root() ? value.users()[0] : nullptr;
}

// Each group in the order of its members' parts. Unset unless those are all of the parts.
std::optional<std::vector<Dims>> ByPart(const std::vector<Dims>& groups,
                                        const std::vector<Literal>& starts, int64_t part,
                                        int64_t whole) {
  std::vector<Dims> ordered;
  for (const Dims& group : groups) {
    if (starts.empty() || part == 0 || part * std::ssize(group) != whole) return std::nullopt;
    Dims& order = ordered.emplace_back(group.size(), -1);
    for (const int64_t rank : group) {
      const int64_t start = starts[rank].GetInteger(0);
      if (start < 0 || start >= whole || start % part != 0) return std::nullopt;
      if (std::exchange(order[start / part], rank) >= 0) return std::nullopt;
    }
  }
  return ordered;
}

bool TryToForm(Instruction& sum, RankValues& values) {
  // A reshape changes no element's place, so it may as well come before the sum.
  Instruction* whole = &sum;
  Instruction* slice = OnlyUser(sum);
  while (slice != nullptr && slice->Is(Opcode::kReshape)) slice = OnlyUser(*(whole = slice));
  if (slice == nullptr || !slice->Is(Opcode::kDynamicSlice) || slice->operand(0) != whole ||
      slice->shape().on_host() || !sum.control_predecessors().empty() ||
      !sum.control_successors().empty()) {
    return false;
  }
  const Dims dims = whole->shape().dims();
  for (int64_t dim = 0; dim < std::ssize(dims); ++dim) {
    const int64_t part = slice->shape().dim(dim);
    const std::optional<std::vector<Dims>> groups =
        ByPart(sum.attrs<CollectiveAttrs>().groups, values.of(*StartOperands(*slice)[dim]), part,
               dims[dim]);
    if (!groups) continue;
    Builder b(&sum);
    Dims scattered = dims;
    scattered[dim] = part;
    Instruction* result =
        b.Op(Opcode::kReduceScatter, Shape(sum.shape().type(), scattered),
             {b.Reshape(sum.operand(0), dims)}, CollectiveAttrs{{dim}}, sum.callees());
    SetRankGroups(*result, *groups);
    // The slice stays for any other dimension that it cuts. Along this one its start is clamped.
    slice->SetOperand(0, result);
    if (scattered == slice->shape().dims()) slice->parent()->Replace(slice, result);
    whole->parent()->RemoveIfDead(whole);
    return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<bool> FormReduceScatter(Module& module) {
  const int64_t ranks = DeviceCount(module);
  if (ranks == 1) return false;
  RankValues values(ranks);
  bool changed = false;
  for (Instruction* op : module.PostOrder()) {
    if (op->removed() || !op->Is(Opcode::kAllReduce) || op->operand_count() != 1 ||
        GroupModeOf(*op) != GroupMode::kRanks || op->attrs<CollectiveAttrs>().groups.empty()) {
      continue;
    }
    changed |= TryToForm(*op, values);
  }
  return changed;
}

}  // namespace ferry
