#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "ferry/runtime/ordering/interval_map.h"
#include "ferry/runtime/program/steps/steps.h"

namespace ferry {

// Builds a sequence of steps in which each read from the disk comes as early as it can. Its lane
// would run ahead anyway, but the launching thread may block before it gets there.
class PrefetchingSequence {
 public:
  // `touched` are the slots of the ring that the step uses, and what it writes on the disk.
  void Add(StepData step, const std::vector<Slice>& touched = {});
  // Reads keep their order, so none that follows gets ahead of this step.
  void AddFixedRead(StepData step, const std::vector<Slice>& touched);
  // Of `source`, on the disk, into a slot that a later step touches.
  void AddPrefetch(StepData step, const Slice& source, const Slice& slot);

  bool has_reads() const { return has_reads_; }
  const std::vector<Slice>& touched() const { return touched_; }
  std::vector<StepData> Finish() &&;

 private:
  std::vector<StepData> steps_;
  std::multimap<size_t, StepData> prefetches_;  // By the number of steps before each.
  IntervalMap<size_t> free_from_;  // The steps up to the last that touches those bytes.
  size_t reads_from_ = 0;          // The steps that the next read has to follow.
  bool has_reads_ = false;
  std::vector<Slice> touched_;
};

}  // namespace ferry
