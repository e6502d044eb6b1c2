#include "ferry/runtime/device/current_step.h"

#include <utility>

#include "absl/strings/cord.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr const char* kBlamed = "ferry/blamed";

thread_local const std::string* current_name = nullptr;

}  // namespace

CurrentStep::CurrentStep(const std::string& name) : outer_(std::exchange(current_name, &name)) {}
CurrentStep::~CurrentStep() { current_name = outer_; }

std::function<absl::Status()> CurrentStep::Owning(std::function<absl::Status()> task) {
  if (current_name == nullptr) return task;
  return [name = *current_name, task = std::move(task)] { return Blame(name, task()); };
}

absl::Status Blame(const std::string& name, absl::Status status) {
  if (status.ok() || status.GetPayload(kBlamed).has_value()) return status;
  absl::Status blamed(status.code(), Cat("step '", name, "': ", status.message()));
  blamed.SetPayload(kBlamed, absl::Cord());
  return blamed;
}

absl::Status OpenToBlame(absl::Status status) {
  status.ErasePayload(kBlamed);
  return status;
}

}  // namespace ferry
