// The time of a program that uses the disk. Its module does not show that, so this puts the lowered
// steps, with their waits, on the timeline.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/passes/cost/cost_model.h"
#include "ferry/passes/cost/prediction.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

struct DiskPrediction {
  struct Span {
    const Thunk* step;
    Engine engine;
    double begin;
    double end;
  };

  double seconds = 0;
  double read_bytes = 0;
  double written_bytes = 0;
  std::vector<Span> spans;  // A loop or a conditional is one.
};

class DiskPredictor {
 public:
  // Of the module before anything went to the disk. The module and `options` must outlive this.
  DiskPredictor(const Module& module, const CompileOptions& options);

  // No less than the module's own time. `program` must outlive the result.
  DiskPrediction Predict(const Program& program) const;

 private:
  class Simulation;

  const Hardware& hardware_;
  double module_seconds_;
  absl::flat_hash_map<std::string_view, double> step_seconds_;  // By instruction.
};

}  // namespace ferry
