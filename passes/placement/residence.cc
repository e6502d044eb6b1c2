#include "ferry/passes/placement/residence.h"

#include "ferry/passes/placement/roles.h"

namespace ferry {
namespace {

// Uses that neither read nor write an element.
constexpr FlowSet kPassive = {Flow::kForward, Flow::kLoopExit, Flow::kView};

// What a buffer passes through while it is being filled.
constexpr FlowSet kWhileFilled = kPassive | FlowSet{Flow::kToHost, Flow::kTarget};

// What may run on the device between a slice of a host array and its MoveToDevice.
constexpr FlowSet kAfterLoad = kPassive | FlowSet{Flow::kSliced, Flow::kSqueeze};

}  // namespace

Residences::Residences(const Module& module, const FlowGraph& graph)
    : graph_(graph),
      more_than_stored_(graph.Reaches(~(kWhileFilled | FlowSet{Flow::kUpdate}), kWhileFilled)),
      more_than_loaded_(
          graph.Reaches(~(kAfterLoad | FlowSet{Flow::kToDevice, Flow::kDeviceResult}), kAfterLoad)),
      residences_(graph.leaf_count(), Residence::kDevice) {
  StartAtParameters(module);
  StartAtHostCalls();
  for (const Use& use : graph.uses()) {
    if (use.flow == Flow::kToHost) Raise(use.to, Residence::kOutbound);
  }
  Propagate();
  for (const Residence residence : residences_) {
    on_host_path_.push_back(residence != Residence::kDevice);
  }
  MoveTargets();
}

void Residences::StartAtParameters(const Module& module) {
  for (const Instruction* parameter : module.entry()->parameters()) {
    Leaf leaf = graph_.FirstLeaf(parameter);
    for (const Shape& declared :
         module.header().parameter_shapes[parameter->parameter_number()].Leaves()) {
      Raise(leaf++, declared.on_host() ? Residence::kHost : Residence::kDevice);
    }
  }
}

// A host call gives device values, except those that do nothing but leave in host memory.
void Residences::StartAtHostCalls() {
  constexpr FlowSet kOnTheWayOut = kPassive | FlowSet{Flow::kToHost};
  constexpr FlowSet kLeaving = {Flow::kHostResult};
  const std::vector<bool> leaves = graph_.Reaches(kLeaving, kOnTheWayOut);
  const std::vector<bool> is_read = graph_.Reaches(~(kOnTheWayOut | kLeaving), kOnTheWayOut);
  for (Leaf leaf = 0; leaf < graph_.leaf_count(); ++leaf) {
    if (leaves[leaf] && !is_read[leaf] && RoleOf(*graph_.owner(leaf)) == Role::kHostCall) {
      Raise(leaf, Residence::kHost);
    }
  }
}

// Follows the target of each update on the host back towards its origin. It stops short of a leaf
// that the device reads too, so that no work moves to the CPU for the sake of a target.
void Residences::MoveTargets() {
  const auto fills = [](const Use& use) { return kWhileFilled.contains(use.flow); };
  const auto to_host = [&](const Use& use) { return residences_[use.to] == Residence::kHost; };
  becomes_target_ = graph_.Reaches(
      [&](const Use& use) { return use.flow == Flow::kTarget && to_host(use); }, fills);
  const std::vector<bool> needed_on_device =
      graph_.Reaches([&](const Use& use) { return NeedsDevice(use); },
                     [&](const Use& use) { return fills(use) && !to_host(use); });
  for (const Use& use : graph_.uses()) {
    if (fills(use) && becomes_target_[use.to] && !needed_on_device[use.to]) {
      Raise(use.to, Residence::kHost);
    }
  }
  Propagate();
}

bool Residences::NeedsDevice(const Use& use) const {
  constexpr FlowSet kAnySpace = kWhileFilled | FlowSet{Flow::kHostCall, Flow::kHostResult};
  if (use.flow == Flow::kUpdate) return true;
  if (kAnySpace.contains(use.flow) || residences_[use.to] == Residence::kHost) return false;
  return use.flow != Flow::kSliced || more_than_loaded_[use.to];
}

void Residences::Raise(Leaf leaf, Residence residence) {
  if (leaf == FlowGraph::kNowhere || residence <= residences_[leaf]) return;
  residences_[leaf] = residence;
  pending_.push_back(leaf);
}

void Residences::Propagate() {
  while (!pending_.empty()) {
    const Leaf leaf = pending_.back();
    pending_.pop_back();
    for (const Use& use : graph_.UsesOf(leaf)) Raise(use.to, After(use));
  }
}

// What a use of a leaf that is not kDevice makes of its result.
Residence Residences::After(const Use& use) const {
  switch (use.flow) {
    case Flow::kView:
    case Flow::kToHost:
      return residences_[use.from];
    case Flow::kForward:
    case Flow::kTarget:
    case Flow::kUpdate:
      // A block that is only filled and then stored stays on the device, and one transfer sends it.
      return more_than_stored_[use.to] ? Residence::kHost : residences_[use.from];
    case Flow::kSliced:
    case Flow::kSliceIndex:
      return more_than_loaded_[use.to] ? Residence::kHost : Residence::kDevice;
    case Flow::kSqueeze:
    case Flow::kCompute:
    case Flow::kAlias:
      return Residence::kHost;
    default:
      return Residence::kDevice;
  }
}

}  // namespace ferry
