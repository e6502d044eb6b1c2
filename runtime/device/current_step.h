// Names the step that a failure belongs to, even if another thread finds it later.
#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"

namespace ferry {

// Says, for as long as it lives, which step this thread is enqueuing. The step's work may fail
// later and on another thread, and be reported by a wait in another step.
class CurrentStep {
 public:
  explicit CurrentStep(const std::string& name);
  ~CurrentStep();

  CurrentStep(const CurrentStep&) = delete;
  CurrentStep& operator=(const CurrentStep&) = delete;

  // `task`, with its failure blamed on the current step if there is one.
  static std::function<absl::Status()> Owning(std::function<absl::Status()> task);

 private:
  const std::string* const outer_;
};

// "step 'name': message", unless the failure has already been blamed on a step.
absl::Status Blame(const std::string& name, absl::Status status);

// The same message, which a caller's step may be blamed for in turn.
absl::Status OpenToBlame(absl::Status status);

}  // namespace ferry
