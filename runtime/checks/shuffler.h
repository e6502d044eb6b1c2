#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "absl/status/status.h"
#include "ferry/runtime/ordering/schedule.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

// Makes a run as unkind as the declared uses allow, so that a wrong declaration or a missing wait
// changes the result. The program must outlive it.
class Shuffler {
 public:
  Shuffler(const Program& program, uint64_t seed);

  // Each sequence in a random order that its execution graph allows, with added steps that fill
  // bytes with ones, which make a NaN, at the start of the run and after their last use.
  const Schedule& schedule() const { return schedule_; }

  // Now and then holds up a stream of the host platform for a moment.
  absl::Status MaybeDelay(Stream& stream);

 private:
  std::vector<Step> Shuffle(const ThunkSequence& thunks, bool is_whole_program);
  std::vector<const Thunk*> RandomOrder(const ThunkSequence& thunks);
  Step Poison(const Slice& slice);

  const Program& program_;
  std::mt19937_64 random_;
  ThunkSequence poisons_;
  Schedule schedule_;
};

}  // namespace ferry
