// Loops and branches. The launching thread takes them, and they are no barrier to any lane.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ferry/runtime/program/scalar_expr.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

// A CPU kernel that does the work of a loop's steps. Its blocks, of which it gets at least one, are
// iterations. It takes the address of each region, that of each outer loop's iteration, and that of
// a bool, which it clears when the loop's predicate fails.
struct LoopKernel {
  std::string name;
  std::vector<Slice> regions;  // All that the steps use, with no overlap.
  std::vector<int32_t> outer_loops;
};

// `number` is below Program::loop_count, and no other loop has it.
class WhileThunk final : public Thunk {
 public:
  WhileThunk(std::string name, int32_t number, int64_t trip_count, ThunkSequence body);
  // Before each iteration, runs `condition`, which may be empty, and goes on if `predicate` is not
  // 0.
  WhileThunk(std::string name, int32_t number, ThunkSequence condition, ScalarExprPtr predicate,
             ThunkSequence body);

  Lane lane() const override { return Lane::kLauncher; }
  BufferUses Uses() const override { return {}; }
  // The condition, which ends in a step that evaluates the predicate, and the body. A counted
  // loop's condition is empty.
  std::vector<const ThunkSequence*> Bodies() const override { return {&condition_, &body_}; }
  StepTraits traits() const override { return {.loop = LoopTraits{number_, trip_count_}}; }
  absl::Status Validate(const Program& program) const override;
  std::string Describe() const override;
  absl::Status Enqueue(const ThunkContext& context) const override;
  bool ToData(StepData& data) const override;

  static constexpr int kCondition = LoopTraits::kCondition;
  static constexpr int kBody = LoopTraits::kBody;

  int32_t number() const { return number_; }
  std::optional<int64_t> trip_count() const { return trip_count_; }
  const ScalarExprPtr& predicate() const { return predicate_; }  // Null for a counted loop.

  // Runs in place of the steps, unless something watches those one by one.
  const std::optional<LoopKernel>& kernel() const { return kernel_; }
  void set_kernel(std::optional<LoopKernel> kernel) { kernel_ = std::move(kernel); }

 private:
  int32_t number_;
  std::optional<int64_t> trip_count_;
  std::optional<LoopKernel> kernel_;
  ScalarExprPtr predicate_;
  ThunkSequence condition_;
  ThunkSequence body_;
};

// Runs the branch at `index`, or the last one if that is out of range. A pred counts as 0 or 1, so
// HLO's true branch comes second here.
class ConditionalThunk final : public Thunk {
 public:
  ConditionalThunk(std::string name, ScalarExprPtr index, std::vector<ThunkSequence> branches);

  Lane lane() const override { return Lane::kLauncher; }
  BufferUses Uses() const override;
  std::vector<Slice> Loads() const override { return index_.Loads(); }
  std::vector<const ThunkSequence*> Bodies() const override;
  absl::Status Validate(const Program& program) const override;
  std::string Describe() const override;
  absl::Status Enqueue(const ThunkContext& context) const override;
  bool ToData(StepData& data) const override;

  const ScalarExprPtr& index() const { return index_.roots()[0]; }

 private:
  ScalarFormula index_;
  std::vector<ThunkSequence> branches_;
};

// Its bodies are the condition, without the step that tests the predicate, and the body.
struct WhileStep {
  int32_t number = 0;
  std::optional<int64_t> trip_count;
  ScalarExprPtr predicate;
  std::optional<LoopKernel> kernel;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

struct ConditionalStep {
  ScalarExprPtr index;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

}  // namespace ferry
