// How arrays flow through a module, leaf by leaf, across tuples, calls, loops and branches.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ferry/ir/module.h"

namespace ferry {

// One leaf of one instruction's result. The leaves of an instruction are consecutive.
using Leaf = int64_t;

// What a use does with a leaf.
enum class Flow : uint8_t {
  kForward,   // Hands the buffer on: tuples, barriers, arguments, results of callees.
  kLoopExit,  // From a loop's state to its result, as when it makes no iteration.
  kView,
  kToHost,
  kToDevice,  // The annotation, or a use that only the device can make, such as a predicate.
  kSliced,
  kSliceIndex,
  kTarget,  // These three are the operands of a dynamic-update-slice.
  kUpdate,
  kUpdateIndex,
  kSqueeze,  // A reduction over dimensions of size 1.
  kCompute,
  kHostCall,
  kCustomCall,
  kAlias,  // To the result of a custom call that takes over the buffer.
  kDeviceResult,
  kHostResult,  // These two leave the entry computation, as the header declares.
};

class FlowSet {
 public:
  constexpr FlowSet(std::initializer_list<Flow> flows) {
    for (const Flow flow : flows) bits_ |= Bit(flow);
  }
  constexpr bool contains(Flow flow) const { return (bits_ & Bit(flow)) != 0; }
  constexpr FlowSet operator|(FlowSet other) const { return FlowSet(bits_ | other.bits_); }
  constexpr FlowSet operator~() const { return FlowSet(~bits_); }

 private:
  constexpr explicit FlowSet(uint32_t bits) : bits_(bits) {}
  static constexpr uint32_t Bit(Flow flow) { return uint32_t{1} << static_cast<int>(flow); }

  uint32_t bits_ = 0;
};

struct Use {
  Flow flow;
  Leaf from;
  Leaf to;  // FlowGraph::kNowhere if the use decides nothing about a result.
  Instruction* user;
};

class FlowGraph {
 public:
  static constexpr Leaf kNowhere = 0;

  // Each computation that runs on the device must have one caller: see UnshareCallees.
  explicit FlowGraph(const Module& module);

  // The computations that run on the device, callers first.
  const std::vector<Computation*>& computations() const { return computations_; }

  int64_t leaf_count() const { return std::ssize(owners_); }
  Leaf FirstLeaf(const Instruction* instruction) const { return first_leaves_.at(instruction); }
  Instruction* owner(Leaf leaf) const { return owners_[leaf]; }

  const std::vector<Use>& uses() const { return uses_; }  // Ordered by `from`.
  absl::Span<const Use> UsesOf(Leaf leaf) const;
  absl::Span<const Use> UsesInto(Leaf leaf) const;

  // For each leaf, whether some path of uses that `passes` accepts leads to one that `ends` does.
  using UseTest = absl::FunctionRef<bool(const Use&)>;
  std::vector<bool> Reaches(UseTest ends, UseTest passes) const;
  std::vector<bool> Reaches(FlowSet ends, FlowSet passes) const;

 private:
  class Wiring;

  std::vector<Computation*> computations_;
  absl::flat_hash_map<const Instruction*, Leaf> first_leaves_;
  std::vector<Instruction*> owners_ = {nullptr};
  std::vector<Use> uses_;
  std::vector<Use> uses_by_destination_;
};

// The leaf of an async-start at which the result of its callee begins, counted from its first.
int64_t AsyncResultOffset(const Instruction& start);

}  // namespace ferry
