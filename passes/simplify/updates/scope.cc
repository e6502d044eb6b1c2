#include "ferry/passes/simplify/updates/scope.h"

#include <algorithm>
#include <limits>

#include "ferry/passes/analysis/flat_state.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/queries.h"

namespace ferry {
namespace {

constexpr int kMaxUsersVisited = 64;

bool ReachesMemory(const Instruction& value, int& budget) {
  return value.is_root() || std::ranges::any_of(value.users(), [&](const Instruction* user) {
           if (user->Is(Opcode::kTuple) || IsUpdate(*user)) return true;
           const bool passes_on = user->Is(Opcode::kReshape) || user->Is(Opcode::kConcatenate) ||
                                  user->Is(Opcode::kSelect) || user->Is(Opcode::kAdd) ||
                                  user->Is(Opcode::kSubtract);
           budget -= passes_on ? 1 : 0;
           return passes_on && budget > 0 && ReachesMemory(*user, budget);
         });
}

}  // namespace

LoopsByBody FindLoopsByBody(const Module& module) {
  LoopsByBody loops;
  for (Instruction* control : FlatControlFlow(module)) {
    if (control->Is(Opcode::kWhile)) loops[control->while_body()] = control;
  }
  return loops;
}

UpdateScope::UpdateScope(Computation& computation, const LoopsByBody& loops, int64_t least_bytes)
    : computation_(computation), loops_(loops), least_bytes_(least_bytes) {
  if (const auto found = loops.find(&computation); found != loops.end()) {
    loop_ = found->second;
    trip_count_ = TripCount(*loop_).value_or(0);
  }
}

std::optional<Progression> UpdateScope::ValuesOf(const Instruction& index) const {
  if (const std::optional<int64_t> value = ConstantInteger(index)) return {{*value, *value}};
  return trip_count_ > 0 ? ProgressionOf(index, *loop_, trip_count_) : std::nullopt;
}

bool UpdateScope::IsLarge(const Shape& array) const {
  return array.is_array() && array.byte_size() >= least_bytes_ &&
         std::ranges::all_of(array.dims(),
                             [](int64_t n) { return n <= std::numeric_limits<int32_t>::max(); });
}

bool UpdateScope::IsResident(const Instruction* value) const {
  while (IsOnDevice(*value) &&
         (IsUpdate(*value) || value->Is(Opcode::kReshape) || value->Is(Opcode::kSlice) ||
          value->Is(Opcode::kDynamicSlice) || value->Is(Opcode::kGather))) {
    value = value->operand(0);
  }
  if (value->shape().on_host()) return false;
  if (!value->Is(Opcode::kParameter)) return value->Is(Opcode::kGetTupleElement);
  const Module& module = computation_.module();
  return &computation_ == module.entry() &&
         std::ranges::count(module.header().aliases, value->parameter_number(),
                            &InputOutputAlias::parameter) > 0;
}

bool UpdateScope::IsKept(const Instruction& value) {
  int budget = kMaxUsersVisited;
  return ReachesMemory(value, budget);
}

void UpdateScope::Replace(Instruction* old, Instruction* replacement) {
  computation_.Replace(old, replacement);
  changed_ = true;
}

}  // namespace ferry
