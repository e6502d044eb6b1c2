#include "ferry/passes/pass_manager.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ferry/ir/verifier.h"
#include "ferry/passes/phase_checks.h"
#include "ferry/support/progress.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Each round leaves a correct module, so passes that undo each other cost only this much time.
constexpr size_t kMaxRounds = 32;

template <absl::Status (*Verifier)(const Module&)>
absl::StatusOr<bool> AsPass(Module& module) {
  FERRY_RETURN_IF_ERROR(Verifier(module));
  return false;
}

Pass::Function AsPass(Pipeline::PhaseCheck check) {
  return [check](Module& module, const CompileOptions& options) -> absl::StatusOr<bool> {
    FERRY_RETURN_IF_ERROR(check(module, options));
    return false;
  };
}

std::vector<Pass> VerifierPasses() {
  return {
      {"verify-memory-spaces", "Checks a placed module's memory spaces",
       AsPass<VerifyMemorySpaces>},
      {"verify-devices", "Checks collectives against the module's devices", AsPass<VerifyDevices>},
      {"verify-single-device", "Rejects a module for several devices", AsPass<VerifySingleDevice>},
      {"verify-normalized", "Checks what the phase 'normalize' promises", AsPass(CheckNormalized)},
      {"verify-placed", "Checks what the phase 'place' promises", AsPass(CheckPlaced)},
      {"verify-expanded", "Checks what the phase 'expand' promises", AsPass(CheckExpanded)},
      {"verify-planned", "Checks what the phase 'plan' promises", AsPass(CheckPlanned)},
      {"verify-fused", "Checks what the phase 'fuse' promises", AsPass(CheckFused)},
      {"verify-scheduled", "Checks what the phase 'schedule' promises", AsPass(CheckScheduled)},
  };
}

std::vector<Pass> CollectCatalogs() {
  std::vector<Pass> all;
  for (const auto catalog :
       {SimplifyPasses, PlacementPasses, CollectivePasses, ExpandPasses, AttentionPasses,
        ApplyPasses, LibraryPasses, FusionPasses, SchedulePasses, VerifierPasses}) {
    std::ranges::move(catalog(), std::back_inserter(all));
  }
  return all;
}

class Runner {
 public:
  Runner(Module& module, const CompileOptions& options, const PassObserver& observer)
      : module_(module), options_(options), observer_(observer) {}

  absl::Status Require(const Pipeline::Verifier& verifier) {
    verifiers_.push_back(verifier);
    return verifier(module_);
  }

  absl::Status RunOnce(const std::vector<Pass>& passes) {
    for (const Pass& pass : passes) FERRY_RETURN_IF_ERROR(Run(pass).status());
    return absl::OkStatus();
  }

  absl::Status RunToFixedPoint(const std::vector<Pass>& passes) {
    size_t idle = 0;  // Passes in a row that changed nothing.
    for (size_t i = 0; idle < passes.size() && i < kMaxRounds * passes.size(); ++i) {
      FERRY_ASSIGN_OR_RETURN(const bool changed, Run(passes[i % passes.size()]));
      idle = changed ? 0 : idle + 1;
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<bool> Run(const Pass& pass) {
    const auto start = std::chrono::steady_clock::now();
    if (options_.progress != nullptr) FERRY_RETURN_IF_ERROR(options_.progress->Step(pass.name));
    FERRY_ASSIGN_OR_RETURN(const bool changed, pass.run(module_, options_));
    if (changed) module_.Compact();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (observer_) observer_({pass.name, changed, elapsed.count()}, module_);
    if (changed) FERRY_RETURN_IF_ERROR(VerifyAfter(pass));
    return changed;
  }

  absl::Status VerifyAfter(const Pass& pass) const {
    for (const Pipeline::Verifier& verifier : verifiers_) {
      if (const absl::Status status = verifier(module_); !status.ok()) {
        return absl::InternalError(
            Cat(status.message(), "\nnote: the pass '", pass.name, "' made the module invalid"));
      }
    }
    return absl::OkStatus();
  }

  Module& module_;
  const CompileOptions& options_;
  const PassObserver& observer_;
  std::vector<Pipeline::Verifier> verifiers_;
};

}  // namespace

const std::vector<Pass>& AllPasses() {
  static const auto* const kAll = new std::vector<Pass>(CollectCatalogs());
  return *kAll;
}

absl::StatusOr<Pass> FindPass(std::string_view name) {
  const auto found = std::ranges::find(AllPasses(), name, &Pass::name);
  if (found == AllPasses().end()) return absl::NotFoundError(Cat("unknown pass '", name, "'"));
  return *found;
}

void Pipeline::AddStage(const std::vector<std::string_view>& names, bool repeats) {
  stages_.push_back({.repeats = repeats});
  for (const std::string_view name : names) {
    absl::StatusOr<Pass> pass = FindPass(name);
    lookup_status_.Update(pass.status());
    if (pass.ok()) stages_.back().passes.push_back(*std::move(pass));
  }
}

void Pipeline::Add(std::string_view name) { AddStage({name}, /*repeats=*/false); }

void Pipeline::Add(Pass pass) { stages_.push_back({.passes = {std::move(pass)}}); }

void Pipeline::Repeat(const std::vector<std::string_view>& names) {
  AddStage(names, /*repeats=*/true);
}

void Pipeline::Require(Verifier verifier) { stages_.push_back({.verifier = std::move(verifier)}); }

void Pipeline::EndPhase(std::string name, PhaseCheck check) {
  stages_.push_back({.ended_phase = std::move(name), .check = check});
}

std::string Pipeline::ToString() const {
  std::string text;
  std::string passes;
  for (const Stage& stage : stages_) {
    const std::string names = absl::StrJoin(
        stage.passes, ", ", [](std::string* out, const Pass& pass) { *out += pass.name; });
    if (!names.empty()) Append(passes, stage.repeats ? "  repeat: " : "  ", names, "\n");
    if (stage.check != nullptr) Append(text, stage.ended_phase, "\n", std::exchange(passes, ""));
  }
  return text + passes;
}

absl::Status Pipeline::Insert(std::string_view name, int64_t offset, Pass pass) {
  for (Stage& stage : stages_) {
    const auto found = std::ranges::find(stage.passes, name, &Pass::name);
    if (found == stage.passes.end()) continue;
    stage.passes.insert(found + offset, std::move(pass));
    return absl::OkStatus();
  }
  return absl::NotFoundError(Cat("the pipeline has no pass '", name, "'"));
}

absl::Status Pipeline::InsertBefore(std::string_view name, Pass pass) {
  return Insert(name, 0, std::move(pass));
}

absl::Status Pipeline::InsertAfter(std::string_view name, Pass pass) {
  return Insert(name, 1, std::move(pass));
}

std::pair<Pipeline, Pipeline> Pipeline::Cut(std::string_view name, int64_t offset) const {
  std::pair parts(*this, *this);
  bool is_cut = false;
  for (size_t i = 0; i < stages_.size(); ++i) {
    std::vector<Pass>& before = parts.first.stages_[i].passes;
    std::vector<Pass>& from = parts.second.stages_[i].passes;
    const auto found = std::ranges::find(before, name, &Pass::name);
    const bool is_here = !is_cut && found != before.end();
    const int64_t count = is_cut ? 0 : found - before.begin() + (is_here ? offset : 0);
    if (is_cut) parts.first.stages_[i].verifier = nullptr;
    (is_cut ? parts.first : parts.second).stages_[i].check = nullptr;
    before.erase(before.begin() + count, before.end());
    from.erase(from.begin(), from.begin() + count);
    is_cut |= is_here;
  }
  return parts;
}

Pipeline Pipeline::Before(std::string_view name) const { return Cut(name, 0).first; }
Pipeline Pipeline::From(std::string_view name) const { return Cut(name, 0).second; }
Pipeline Pipeline::After(std::string_view name) const { return Cut(name, 1).second; }

Pipeline Pipeline::Unverified() const {
  Pipeline passes = *this;
  passes.verifies_ = false;
  return passes;
}

Pipeline Pipeline::Verifiers() const {
  Pipeline checks = *this;
  for (Stage& stage : checks.stages_) {
    stage.passes.clear();
    if (&stage != &checks.stages_.back()) stage.check = nullptr;
  }
  return checks;
}

absl::Status Pipeline::Run(Module& module, const CompileOptions& options,
                           const PassObserver& observer) const {
  FERRY_RETURN_IF_ERROR(lookup_status_);
  Runner runner(module, options, observer);
  if (verifies_) FERRY_RETURN_IF_ERROR(runner.Require(Verify));
  for (const Stage& stage : stages_) {
    if (verifies_ && stage.verifier) FERRY_RETURN_IF_ERROR(runner.Require(stage.verifier));
    FERRY_RETURN_IF_ERROR(stage.repeats ? runner.RunToFixedPoint(stage.passes)
                                        : runner.RunOnce(stage.passes));
    if (stage.check == nullptr) continue;
    if (const absl::Status status = stage.check(module, options); !status.ok()) {
      return absl::InternalError(
          Cat(status.message(), "\nnote: found at the end of the phase '", stage.ended_phase, "'"));
    }
  }
  return absl::OkStatus();
}

void PassTimes::Record(const PassRun& run) {
  auto row = std::ranges::find(rows_, run.name, &Row::name);
  if (row == rows_.end()) row = rows_.insert(row, {.name = std::string(run.name)});
  ++row->runs;
  row->seconds += run.seconds;
}

std::string PassTimes::ToTable() const {
  std::vector<Row> rows = rows_;
  std::ranges::sort(rows, std::greater<>(), &Row::seconds);
  Row total = {.name = "total"};
  for (const Row& row : rows) {
    total.runs += row.runs;
    total.seconds += row.seconds;
  }
  rows.push_back(total);
  std::string table = "        ms  runs  pass\n";
  for (const Row& row : rows) {
    absl::StrAppendFormat(&table, "%10.3f  %4d  %s\n", 1e3 * row.seconds, row.runs, row.name);
  }
  return table;
}

}  // namespace ferry
