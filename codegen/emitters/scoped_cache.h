#pragma once

#include <cstddef>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace ferry {

// Remembers emitted values, and forgets those of a loop or branch when its body ends.
template <typename Key, typename Mapped>
class ScopedCache {
 public:
  const Mapped* Find(const Key& key) const {
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : &found->second;
  }

  void Add(const Key& key, const Mapped& mapped) {
    if (entries_.emplace(key, mapped).second) history_.push_back(key);
  }

  void Enter() { marks_.push_back(history_.size()); }

  void Leave() {
    for (; history_.size() > marks_.back(); history_.pop_back()) entries_.erase(history_.back());
    marks_.pop_back();
  }

 private:
  absl::flat_hash_map<Key, Mapped> entries_;
  std::vector<Key> history_;
  std::vector<size_t> marks_;
};

}  // namespace ferry
