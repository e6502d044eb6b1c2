#include "ferry/runtime/checks/use_checker.h"

#include <algorithm>
#include <cstring>

#include "ferry/support/math.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr int64_t kAlignment = 256;

// As floats they are a NaN and an ordinary number, and as integers of opposite signs.
constexpr std::byte kFirstFiller{0xff};
constexpr std::byte kSecondFiller{0x3c};

}  // namespace

UseChecker::UseChecker(const BufferUses& uses,
                       absl::FunctionRef<DeviceMemory(const Slice&)> locate) {
  for (const BufferUse& use : uses) {
    if (use.slice.size > 0) uses_.push_back({use, static_cast<std::byte*>(locate(use.slice).data)});
  }
  std::ranges::sort(uses_, {}, &LocatedUse::real);
  for (auto first = uses_.begin(), last = first; first != uses_.end();) {
    std::byte* end = first->real + first->use.slice.size;
    for (; last != uses_.end() && last->real < end; ++last) {
      end = std::max(end, last->real + last->use.slice.size);
    }
    const Block& block = AddBlock(first->use.slice, first->real, end - first->real);
    for (; first != last; ++first) first->copy = block.copy + (first->real - block.real);
  }
}

UseChecker::Block& UseChecker::AddBlock(const Slice& slice, std::byte* real, int64_t size) {
  const int64_t guard = std::clamp(size, 4 * kKiB, kMiB);
  Block& block =
      blocks_.emplace_back(Block{real, size, slice, Bytes(size + (2 * guard) + kAlignment)});
  // The copy is aligned as the original is.
  std::byte* earliest = block.storage.data() + guard;
  block.copy =
      earliest +
      ((reinterpret_cast<uintptr_t>(real) - reinterpret_cast<uintptr_t>(earliest)) % kAlignment);
  return block;
}

DeviceMemory UseChecker::Redirect(const Slice& slice, DeviceMemory memory) {
  if (memory.size == 0) return memory;
  auto* real = static_cast<std::byte*>(memory.data);
  for (const Block& block : blocks_) {
    if (real >= block.real && real + memory.size <= block.real + block.size) {
      return {block.copy + (real - block.real), memory.size, memory.space};
    }
  }
  undeclared_.Update(
      absl::InternalError(Cat("uses ", ToString(slice), ", which it does not declare")));
  return {AddBlock(slice, real, memory.size).copy, memory.size, memory.space};
}

absl::StatusOr<std::vector<UseChecker::Bytes>> UseChecker::Attempt(
    absl::FunctionRef<absl::Status()> run, std::byte filler) {
  for (Block& block : blocks_) std::ranges::fill(block.storage, filler);
  for (const auto& [use, real, copy] : uses_) {
    if (use.needs_contents()) std::memcpy(copy, real, use.slice.size);
  }
  std::vector<Bytes> before;
  before.reserve(blocks_.size());
  for (const Block& block : blocks_) before.push_back(block.storage);

  FERRY_RETURN_IF_ERROR(run());
  FERRY_RETURN_IF_ERROR(undeclared_);
  std::vector<Bytes> written;
  written.reserve(uses_.size());
  for (const auto& [use, real, copy] : uses_) {
    written.emplace_back(copy, copy + (use.kind == UseKind::kWrite ? use.slice.size : 0));
  }
  FERRY_RETURN_IF_ERROR(CheckOnlyWritesChanged(before));
  return written;
}

absl::Status UseChecker::CheckOnlyWritesChanged(const std::vector<Bytes>& before) {
  auto next = uses_.begin();
  for (size_t i = 0; i < blocks_.size(); ++i) {
    Block& block = blocks_[i];
    // Undo what it may do, and nothing should be left.
    for (; next != uses_.end() && next->real < block.real + block.size; ++next) {
      if (!next->use.writes()) continue;
      std::memcpy(next->copy, &before[i][next->copy - block.storage.data()], next->use.slice.size);
    }
    const auto changed = std::ranges::mismatch(block.storage, before[i]).in1;
    if (changed == block.storage.end()) continue;
    return absl::InternalError(Cat("writes byte ", &*changed - block.copy, " from the start of ",
                                   ToString(block.first_use),
                                   ", which it does not declare as written"));
  }
  return absl::OkStatus();
}

absl::Status UseChecker::Check(absl::FunctionRef<absl::Status()> run) {
  FERRY_ASSIGN_OR_RETURN(const std::vector<Bytes> first, Attempt(run, kFirstFiller));
  FERRY_ASSIGN_OR_RETURN(const std::vector<Bytes> second, Attempt(run, kSecondFiller));
  if (first != second) {
    // A step whose threads add floats in any order differs from itself, whatever the filler.
    FERRY_ASSIGN_OR_RETURN(const std::vector<Bytes> third, Attempt(run, kFirstFiller));
    if (first == third) {
      const auto use = std::ranges::mismatch(first, second).in1 - first.begin();
      return absl::InternalError(
          Cat("leaves part of ", ToString(uses_[use].use.slice),
              " unwritten, or computes it from bytes that it does not declare as read"));
    }
  }
  for (size_t i = 0; i < uses_.size(); ++i) std::ranges::copy(first[i], uses_[i].real);
  return absl::OkStatus();
}

}  // namespace ferry
