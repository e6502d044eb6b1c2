#include "ferry/runtime/residence/managed_array.h"

#include <utility>

namespace ferry {

absl::StatusOr<Buffer> ManagedArray::Nearest() const {
  const std::scoped_lock lock(mutex_);
  for (const MemorySpace space : {MemorySpace::kHost, MemorySpace::kDevice}) {
    if (copies_[space]) return copies_[space]->buffer;
  }
  return absl::InvalidArgumentError("the array was donated to an earlier run");
}

absl::Status ManagedArray::Read(void* bytes) const {
  FERRY_RETURN_IF_ERROR(ready_->Await());
  FERRY_ASSIGN_OR_RETURN(const Buffer buffer, Nearest());
  return buffer.ToBytes(bytes);
}

std::optional<Buffer> ManagedArray::In(MemorySpace space) const {
  const std::scoped_lock lock(mutex_);
  return copies_[space] ? std::optional(copies_[space]->buffer) : std::nullopt;
}

void ManagedArray::UpdateStanding() {
  const bool on_device = copies_[MemorySpace::kDevice] && shape_.byte_size() > 0;
  ledger().SetCanVacate(*this, MemorySpace::kDevice, on_device);
  ledger().SetCanVacate(*this, MemorySpace::kHost,
                        on_device && copies_[MemorySpace::kHost] && !shape_.on_host());
}

void ManagedArray::Add(Copy copy) {
  const std::scoped_lock lock(mutex_);
  copies_[copy.buffer.shape().space()].emplace(std::move(copy));
  UpdateStanding();
}

absl::StatusOr<int64_t> ManagedArray::BringTo(MemorySpace space) {
  if (In(space)) return 0;
  const int64_t bytes = shape_.byte_size();
  FERRY_ASSIGN_OR_RETURN(Claim claim, ledger().MakeRoom(space, bytes));
  FERRY_ASSIGN_OR_RETURN(const Buffer source, Nearest());
  FERRY_ASSIGN_OR_RETURN(Buffer copy, source.CopyTo(space));
  Add({std::move(claim), std::move(copy)});
  if (!std::exchange(is_new, false)) ledger().CountMove(bytes);
  return bytes;
}

absl::Status ManagedArray::Vacate(MemorySpace space) {
  if (space == MemorySpace::kDevice) FERRY_RETURN_IF_ERROR(BringTo(MemorySpace::kHost).status());
  const std::scoped_lock lock(mutex_);
  copies_[space].reset();
  UpdateStanding();
  return absl::OkStatus();
}

ManagedArray::Copy ManagedArray::Surrender(MemorySpace space) {
  const std::scoped_lock lock(mutex_);
  Copy copy = std::move(copies_[space]).value();
  for (const MemorySpace each : kSpaces) copies_[each].reset();
  UpdateStanding();
  return copy;
}

}  // namespace ferry
