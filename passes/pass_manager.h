// Runs passes in order, and does the verifying, timing and reporting around them.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ferry/passes/pass.h"

namespace ferry {

// The passes of all catalogs, and the verifiers as passes that change nothing.
const std::vector<Pass>& AllPasses();
absl::StatusOr<Pass> FindPass(std::string_view name);

struct PassRun {
  std::string_view name;
  bool changed = false;
  double seconds = 0;
};

// Called after each pass and before its result is verified, so that a faulty one can be seen.
using PassObserver = std::function<void(const PassRun&, const Module&)>;

class Pipeline {
 public:
  using Verifier = std::function<absl::Status(const Module&)>;

  // A name that no catalog has makes Run fail.
  void Add(std::string_view name);
  void Add(Pass pass);
  // Runs these in turn until none of them changes anything.
  void Repeat(const std::vector<std::string_view>& names);
  // An invariant that holds here and after every later pass.
  void Require(Verifier verifier);
  // The passes since the last such call are a phase, and `check` holds at its end.
  using PhaseCheck = absl::Status (*)(const Module&, const CompileOptions&);
  void EndPhase(std::string name, PhaseCheck check);

  // The phases with their passes, as `ferry-opt --print-pipeline` shows them.
  std::string ToString() const;

  // Beside the first pass of that name; if that one is repeated, so is the new one.
  absl::Status InsertBefore(std::string_view name, Pass pass);
  absl::Status InsertAfter(std::string_view name, Pass pass);

  // Parts of it, cut at the first pass of that name, which it has. They keep earlier invariants.
  Pipeline Before(std::string_view name) const;
  Pipeline From(std::string_view name) const;
  Pipeline After(std::string_view name) const;
  // Without the verifiers after each pass. The end of each phase is still checked.
  Pipeline Unverified() const;
  // No pass, only what holds at the end.
  Pipeline Verifiers() const;

  // Verifies the input, and again after each pass that reports a change.
  absl::Status Run(Module& module, const CompileOptions& options,
                   const PassObserver& observer = nullptr) const;

 private:
  struct Stage {
    std::vector<Pass> passes;
    bool repeats = false;
    Verifier verifier;
    std::string ended_phase;
    PhaseCheck check = nullptr;
  };

  void AddStage(const std::vector<std::string_view>& names, bool repeats);
  absl::Status Insert(std::string_view name, int64_t offset, Pass pass);

  // The passes before and from the one that lies `offset` after the named one.
  std::pair<Pipeline, Pipeline> Cut(std::string_view name, int64_t offset) const;

  std::vector<Stage> stages_;
  bool verifies_ = true;
  absl::Status lookup_status_;
};

// The total time of each pass, as an observer.
class PassTimes {
 public:
  void Record(const PassRun& run);
  std::string ToTable() const;  // Slowest first.

 private:
  struct Row {
    std::string name;
    int64_t runs = 0;
    double seconds = 0;
  };
  std::vector<Row> rows_;
};

}  // namespace ferry
