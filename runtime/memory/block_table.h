#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <shared_mutex>

#include "ferry/runtime/device/device_memory.h"

namespace ferry {

// Disjoint blocks, found by any address in them. Thread-safe.
class BlockTable {
 public:
  void Add(DeviceMemory block) {
    const std::scoped_lock lock(mutex_);
    blocks_.emplace(block.data, block);
  }

  // Whether a block with exactly this address, size and space was there.
  bool Remove(DeviceMemory block) {
    const std::scoped_lock lock(mutex_);
    const auto found = blocks_.find(block.data);
    if (found == blocks_.end() || found->second != block) return false;
    blocks_.erase(found);
    return true;
  }

  // The part of a block from `address` to its end.
  std::optional<DeviceMemory> From(const void* address) const {
    const std::shared_lock lock(mutex_);
    const auto found = blocks_.lower_bound(address);
    if (found == blocks_.end()) return std::nullopt;
    const DeviceMemory& block = found->second;
    const int64_t offset = BytesBetween(block.data, address);
    if (offset >= block.size) return std::nullopt;
    return block.Part(offset, block.size - offset);
  }

 private:
  static int64_t BytesBetween(const void* first, const void* last) {
    return reinterpret_cast<intptr_t>(last) - reinterpret_cast<intptr_t>(first);
  }

  mutable std::shared_mutex mutex_;
  std::map<const void*, DeviceMemory, std::greater<>> blocks_;
};

}  // namespace ferry
