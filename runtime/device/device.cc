#include "ferry/runtime/device/device.h"

#include <algorithm>
#include <array>

#include "ferry/support/strings.h"

namespace ferry {
namespace {

// So that a long run whose warnings nobody takes does not grow.
constexpr size_t kMaxWarnings = 64;

}  // namespace

std::string_view Spelling(Platform platform) {
  static constexpr std::array kSpellings = {
#define FERRY_PLATFORM(name, spelling, ...) spelling,
#include "ferry/runtime/device/platforms.def"
  };
  return kSpellings[static_cast<size_t>(platform)];
}

absl::StatusOr<std::unique_ptr<Stream>> Device::WrapStream(void* /*native_handle*/) {
  return absl::UnimplementedError(
      Cat("the ", Spelling(description().platform), " platform has no native streams to wrap"));
}

std::vector<std::string> Device::TakeWarnings() {
  const std::scoped_lock lock(warnings_mutex_);
  return std::exchange(warnings_, {});
}

void Device::Warn(std::string warning) {
  const std::scoped_lock lock(warnings_mutex_);
  if (warnings_.size() < kMaxWarnings && std::ranges::count(warnings_, warning) == 0) {
    warnings_.push_back(std::move(warning));
  }
}

void Device::WarnIfError(const absl::Status& status) {
  if (!status.ok()) Warn(std::string(status.message()));
}

absl::StatusOr<void*> Device::FindState(TypeId type, absl::FunctionRef<NewState()> create) {
  const std::scoped_lock lock(states_mutex_);
  for (const auto& [id, state] : states_) {
    if (id == type) return state.get();
  }
  NewState state;
  FERRY_RETURN_IF_ERROR(WhileCurrent([&] { return (state = create()).status(); }));
  return states_.emplace_back(type, *std::move(state)).second.get();
}

void Device::DestroyStates() {
  const auto destroy = [this] {
    while (!states_.empty()) states_.pop_back();
    return absl::OkStatus();
  };
  WarnIfError(WhileCurrent(destroy));
  destroy().IgnoreError();  // If the context is lost, they have to go without it.
}

}  // namespace ferry
