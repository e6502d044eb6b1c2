#include "ferry/runtime/program/steps/steps.h"

#include <utility>

#include "ferry/support/strings.h"

namespace ferry {
namespace {

struct ThunkMaker {
  std::unique_ptr<Thunk> operator()(std::monostate /*none*/) const { return nullptr; }
  std::unique_ptr<Thunk> operator()(const auto& step) const { return step.ToThunk(frame); }

  StepFrame frame;
};

absl::StatusOr<std::vector<StepData>> DataOf(absl::Span<const std::unique_ptr<Thunk>> thunks) {
  std::vector<StepData> steps;
  steps.reserve(thunks.size());
  for (const std::unique_ptr<Thunk>& thunk : thunks) {
    StepData& step = steps.emplace_back(StepData{thunk->name(), thunk->resource_uses()});
    if (!thunk->ToData(step)) {
      return absl::UnimplementedError(Cat("the step '", thunk->name(), "' (", thunk->Describe(),
                                          ") is not one of Ferry's own, and cannot be saved"));
    }
    const auto* loop = std::get_if<WhileStep>(&step.kind);
    for (const ThunkSequence* body : thunk->Bodies()) {
      const bool ends_in_test = loop != nullptr && loop->predicate && step.bodies.empty();
      FERRY_ASSIGN_OR_RETURN(step.bodies.emplace_back(),
                             DataOf(absl::MakeSpan(*body).first(body->size() - ends_in_test)));
    }
  }
  return steps;
}

}  // namespace

absl::StatusOr<std::vector<StepData>> ToData(const ThunkSequence& thunks) { return DataOf(thunks); }

absl::StatusOr<ThunkSequence> ToThunks(std::vector<StepData> steps) {
  ThunkSequence thunks;
  thunks.reserve(steps.size());
  for (StepData& step : steps) {
    std::vector<ThunkSequence> bodies;
    for (std::vector<StepData>& body : step.bodies) {
      FERRY_ASSIGN_OR_RETURN(bodies.emplace_back(), ToThunks(std::move(body)));
    }
    std::unique_ptr<Thunk> thunk = std::visit(ThunkMaker{{step.name, bodies}}, step.kind);
    if (thunk == nullptr) {
      return absl::InvalidArgumentError(Cat("the step '", step.name, "' is malformed"));
    }
    // The first ones are those that its constructor has added again.
    for (size_t i = thunk->resource_uses().size(); i < step.resources.size(); ++i) {
      thunk->AddResourceUse(std::move(step.resources[i]));
    }
    thunks.push_back(std::move(thunk));
  }
  return thunks;
}

}  // namespace ferry
