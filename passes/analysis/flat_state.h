// The form of loops and conditionals in which each value that crosses has a slot of its own.
//
// Such an instruction is flat if every tuple that enters or leaves it or its computations holds
// only leaves, is built by a tuple instruction that serves nothing else, and is read only through
// get-tuple-element.
#pragma once

#include "ferry/ir/module.h"

namespace ferry {

bool IsFlatTuple(const Shape& shape);         // A tuple that holds no tuple.
bool IsPackedFlat(const Instruction& tuple);  // For an operand or a root.
bool IsReadFlat(const Instruction& tuple);    // For a result or a parameter.

// The flat whiles and conditionals whose computations have no other caller, so that their slots
// may be edited. Outer ones come first.
Instructions FlatControlFlow(const Module& module);

// Makes a flat loop carry `value` unchanged, and returns its slot.
int64_t AppendInvariantSlot(Instruction& loop, Instruction* value);

}  // namespace ferry
