// Arrays that outlive single steps: arguments, results, and what passes through control flow.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/ir/module.h"

namespace ferry {

// The versions and views of one array on the device, which have to share a memory space. A donated
// argument and its result are one lineage, and so is a stack in the loops that write and read it.
struct Lineage {
  // A leaf of a tuple that the array arrives in: a parameter, control flow or a barrier.
  struct Port {
    Instruction* holder = nullptr;
    ShapeIndex index;
  };
  // An operand of a tuple through which it leaves. Without a tuple, the entry's root.
  struct Exit {
    Instruction* tuple = nullptr;
    int64_t operand = 0;
  };

  // Reads of the ports, the reshapes and partial updates of those, and whole loads of host arrays.
  Instructions values;
  std::vector<Port> ports;
  std::vector<Exit> exits;
  std::vector<int64_t> arguments;  // Leaves of the entry's parameters,
  std::vector<int64_t> results;    // and of its result.
  int64_t bytes = 0;               // Of one copy.
  int64_t copies = 1;              // Arguments and results that cannot share a buffer.
};

// Of a module with flat control flow, before fusion. Arguments come first, then results.
std::vector<Lineage> FindLineages(const Module& module);

// Whether `user` gives a later version or a view of `value` without touching most of it.
bool Continues(const Instruction& user, const Instruction& value);

// Whether `user` can take just the part of `value` that it needs from the host.
bool ReadsPart(const Instruction& user, const Instruction& value);

Instruction* ValueLeaving(const Lineage::Exit& exit, const Module& module);

}  // namespace ferry
