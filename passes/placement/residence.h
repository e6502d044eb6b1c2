// Decides, from the annotations and the header, in which memory each leaf belongs.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/passes/placement/flow_graph.h"

namespace ferry {

// Ordered: where two paths meet, the greater wins.
enum class Residence : uint8_t {
  kDevice,
  // Annotated for the host but still on the device, in the hope that a dynamic-update-slice will
  // send it straight to its place.
  kOutbound,
  kHost,
};

class Residences {
 public:
  Residences(const Module& module, const FlowGraph& graph);

  Residence operator[](Leaf leaf) const { return residences_[leaf]; }

  // Whether an annotation or a host parameter leads to `leaf`. Other leaves are on the host only
  // because they become a target there.
  bool IsOnHostPath(Leaf leaf) const { return on_host_path_[leaf]; }

  // Whether the buffer goes on to be the target of a dynamic-update-slice in host memory.
  bool BecomesTarget(Leaf leaf) const { return becomes_target_[leaf]; }

 private:
  void StartAtParameters(const Module& module);
  void StartAtHostCalls();
  void MoveTargets();

  void Raise(Leaf leaf, Residence residence);
  void Propagate();
  Residence After(const Use& use) const;
  bool NeedsDevice(const Use& use) const;

  const FlowGraph& graph_;
  std::vector<bool> more_than_stored_;  // Some path ends otherwise than as an update.
  std::vector<bool> more_than_loaded_;  // Some path ends otherwise than on the device.
  std::vector<Residence> residences_;
  std::vector<bool> on_host_path_;
  std::vector<bool> becomes_target_;
  std::vector<Leaf> pending_;
};

}  // namespace ferry
