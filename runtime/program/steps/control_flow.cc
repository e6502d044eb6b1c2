#include "ferry/runtime/program/steps/control_flow.h"

#include <utility>

#include "ferry/runtime/program/program.h"
#include "ferry/runtime/program/run_state.h"
#include "ferry/runtime/program/steps/steps.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

BufferUses ReadsOf(const ScalarFormula& formula) {
  BufferUses uses;
  for (const Slice& load : formula.Loads()) uses.push_back(Reads(load));
  return uses;
}

// The last step of a loop's condition. As a step of its own, it waits for its loads like any other.
class LoopTestThunk final : public Thunk {
 public:
  LoopTestThunk(std::string name, int32_t loop, ScalarExprPtr predicate)
      : Thunk(std::move(name)), loop_(loop), predicate_({std::move(predicate)}) {}

  Lane lane() const override { return Lane::kLauncher; }
  BufferUses Uses() const override { return ReadsOf(predicate_); }
  std::vector<Slice> Loads() const override { return predicate_.Loads(); }
  std::string Describe() const override { return Cat("test ", predicate_.ToString()); }

  absl::Status Validate(const Program& program) const override {
    return predicate_.Validate(program.loop_count);
  }

  absl::Status Enqueue(const ThunkContext& context) const override {
    FERRY_ASSIGN_OR_RETURN(const Dims value, context.run.Evaluate(predicate_));
    context.run.loop(loop_).continues = value[0] != 0;
    return absl::OkStatus();
  }

 private:
  int32_t loop_;
  ScalarFormula predicate_;
};

}  // namespace

WhileThunk::WhileThunk(std::string name, int32_t number, int64_t trip_count, ThunkSequence body)
    : Thunk(std::move(name)), number_(number), trip_count_(trip_count), body_(std::move(body)) {}

WhileThunk::WhileThunk(std::string name, int32_t number, ThunkSequence condition,
                       ScalarExprPtr predicate, ThunkSequence body)
    : Thunk(std::move(name)),
      number_(number),
      predicate_(std::move(predicate)),
      condition_(std::move(condition)),
      body_(std::move(body)) {
  condition_.push_back(
      std::make_unique<LoopTestThunk>(Cat(this->name(), ".test"), number, predicate_));
}

absl::Status WhileThunk::Validate(const Program& program) const {
  if (number_ < 0 || number_ >= program.loop_count) {
    return absl::InvalidArgumentError(
        Cat("is loop ", number_, ", but the program has ", program.loop_count));
  }
  if (trip_count_.value_or(0) < 0) return absl::InvalidArgumentError("has a negative trip count");
  return absl::OkStatus();
}

std::string WhileThunk::Describe() const {
  return Cat("while loop", number_, trip_count_ ? Cat(" trip_count=", *trip_count_) : "",
             kernel_ ? Cat(" whole=", kernel_->name) : "");
}

absl::Status WhileThunk::Enqueue(const ThunkContext& context) const {
  LoopState& loop = context.run.loop(number_);
  for (loop.iteration = 0;; ++loop.iteration, ++loop.run_iteration) {
    if (trip_count_) {
      loop.continues = loop.iteration < *trip_count_;
    } else {
      FERRY_RETURN_IF_ERROR(context.run.EnqueueBody(kCondition));
    }
    if (!loop.continues) return absl::OkStatus();
    FERRY_RETURN_IF_ERROR(context.run.EnqueueBody(kBody));
  }
}

bool WhileThunk::ToData(StepData& data) const {
  return data.Set(WhileStep{number_, trip_count_, predicate_, kernel_});
}

ConditionalThunk::ConditionalThunk(std::string name, ScalarExprPtr index,
                                   std::vector<ThunkSequence> branches)
    : Thunk(std::move(name)), index_({std::move(index)}), branches_(std::move(branches)) {}

BufferUses ConditionalThunk::Uses() const { return ReadsOf(index_); }

std::vector<const ThunkSequence*> ConditionalThunk::Bodies() const {
  std::vector<const ThunkSequence*> bodies;
  bodies.reserve(branches_.size());
  for (const ThunkSequence& branch : branches_) bodies.push_back(&branch);
  return bodies;
}

absl::Status ConditionalThunk::Validate(const Program& program) const {
  if (branches_.empty()) return absl::InvalidArgumentError("has no branch");
  return index_.Validate(program.loop_count);
}

std::string ConditionalThunk::Describe() const { return Cat("conditional ", index_.ToString()); }

absl::Status ConditionalThunk::Enqueue(const ThunkContext& context) const {
  FERRY_ASSIGN_OR_RETURN(const Dims index, context.run.Evaluate(index_));
  const int64_t last = std::ssize(branches_) - 1;
  return context.run.EnqueueBody(index[0] < 0 || index[0] > last ? last : index[0]);
}

bool ConditionalThunk::ToData(StepData& data) const { return data.Set(ConditionalStep{index()}); }

std::unique_ptr<Thunk> WhileStep::ToThunk(const StepFrame& frame) const {
  if (frame.bodies.size() != 2 || trip_count.has_value() == (predicate != nullptr)) return nullptr;
  ThunkSequence& body = frame.bodies[WhileThunk::kBody];
  auto loop = trip_count
                  ? std::make_unique<WhileThunk>(frame.name, number, *trip_count, std::move(body))
                  : std::make_unique<WhileThunk>(frame.name, number,
                                                 std::move(frame.bodies[WhileThunk::kCondition]),
                                                 predicate, std::move(body));
  loop->set_kernel(kernel);
  return loop;
}

std::unique_ptr<Thunk> ConditionalStep::ToThunk(const StepFrame& frame) const {
  return index ? std::make_unique<ConditionalThunk>(frame.name, index, std::move(frame.bodies))
               : nullptr;
}

}  // namespace ferry
