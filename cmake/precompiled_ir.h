// The IR, for the folders that work on it. Files still include what they use.
#pragma once

#include "ferry/ir/builder.h"
#include "ferry/ir/module.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry::precompiled {

// Never called. It instantiates here, once, the templates that most files use, which takes two
// fifths off the time that a pass takes to compile.
inline void Instantiate(Attributes& attributes, Instructions& instructions, Dims& dims) {
  const auto copy_and_move = [](auto& value) {
    auto copy = value;
    value = copy;
    auto moved = std::move(copy);
    value = std::move(moved);
  };
  const auto grow = [&](auto& list) {
    list.push_back({});
    list.insert(list.begin(), list.back());
    list.insert(list.end(), list.begin(), list.end());
    list = {list.back()};
    copy_and_move(list);
  };
  Instruction* first = instructions[0];
  Shape shape = first->shape();
  absl::StatusOr<bool> changed = true;
  attributes = NoAttrs{};
  copy_and_move(attributes);
  copy_and_move(shape);
  copy_and_move(changed);
  grow(instructions);
  grow(dims);

  absl::flat_hash_set<const Instruction*> set;
  absl::flat_hash_map<const Instruction*, Instruction*> twins;
  absl::flat_hash_map<const Instruction*, int64_t> numbers;
  set.insert(first);
  twins[first] = twins.at(first);
  numbers[first] = numbers.at(first) + set.contains(first);
}

}  // namespace ferry::precompiled
