#include "ferry/runtime/residence/managed_program.h"

#include <utility>

#include "ferry/runtime/program/host_call.h"
#include "ferry/runtime/program/traffic.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

// Passing over these bytes takes about as long as handing a run to another thread and back.
constexpr int64_t kBriefBytes = 256 * kKiB;

}  // namespace

ManagedProgram::ManagedProgram(std::shared_ptr<Ledger> ledger, std::shared_ptr<Executor> executor,
                               std::shared_ptr<const Program> program)
    : Tenant(std::move(ledger)),
      executor_(std::move(executor)),
      program_(std::move(program)),
      donated_(program_->argument_shapes.size()) {
  const Footprint footprint = FootprintOf(*program_);
  working_bytes_ = {footprint.device_bytes, footprint.host_bytes, footprint.disk_bytes};
  for (const Allocation& allocation : program_->allocations) {
    if (allocation.constants) constant_bytes_[allocation.space] += allocation.size;
    if (!allocation.argument) continue;
    working_bytes_[allocation.space] -= allocation.size;
    donated_.at(*allocation.argument) = allocation.result.has_value();
  }
  for (const auto& callee : HostPrograms(*program_)) {
    for (const Allocation& allocation : callee->allocations) {
      if (allocation.constants) constant_bytes_[MemorySpace::kHost] += allocation.size;
    }
  }
  for (const MemorySpace space : kSpaces) working_bytes_[space] -= constant_bytes_[space];

  ForEachThunk(program_->thunks, [&](const Thunk& thunk) {
    has_one_lane_ &= thunk.lane() == Lane::kCompute || thunk.lane() == Lane::kLauncher;
  });
  const std::optional<int64_t> traffic = TrafficOf(*program_);
  is_brief_ = has_one_lane_ && traffic && *traffic <= kBriefBytes;
}

absl::Status ManagedProgram::Load(bool may_evict) {
  if (executable_ != nullptr) return absl::OkStatus();
  PerSpace<Claim> claims;
  for (const MemorySpace space : kSpaces) {
    if (may_evict) {
      FERRY_ASSIGN_OR_RETURN(claims[space], ledger().MakeRoom(space, constant_bytes_[space]));
    } else if (std::optional<Claim> claim = ledger().TryClaim(space, constant_bytes_[space])) {
      claims[space] = *std::move(claim);
    } else {
      return absl::OkStatus();
    }
  }
  claims_ = std::move(claims);
  absl::Status status;
  for (const MemorySpace space : kSpaces) {
    status.Update(ledger().CountUnpooled(space, constant_bytes_[space]));
  }
  auto loaded = status.ok() ? Executable::Load(executor_, program_) : status;
  if (!loaded.ok()) {
    Unload();
    return loaded.status();
  }
  executable_ = *std::move(loaded);
  for (const MemorySpace space : kSpaces) {
    ledger().SetCanVacate(*this, space, constant_bytes_[space] > 0);
  }
  return absl::OkStatus();
}

void ManagedProgram::Unload() {
  if (!claims_) return;
  executable_.reset();
  claims_.reset();
  for (const MemorySpace space : kSpaces) {
    executor_->device().WarnIfError(ledger().CountUnpooled(space, -constant_bytes_[space]));
    ledger().SetCanVacate(*this, space, false);
  }
}

absl::Status ManagedProgram::Vacate(MemorySpace /*space*/) {
  Unload();
  return absl::OkStatus();
}

}  // namespace ferry
