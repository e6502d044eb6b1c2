#include "ferry/ir/text/operand_location.h"

#include "ferry/ir/module.h"
#include "ferry/ir/text/scanner.h"
#include "ferry/ir/text/shape_text.h"

namespace ferry {

SourceRange OperandLocation(const Instruction& instruction, int64_t operand) {
  SourceRange location = instruction.location();
  const SourceFile* file = instruction.module().source();
  if (file == nullptr || location.length == 0) return location;
  Scanner in(*file);
  in.Rewind(location.offset);
  // A pass may have given this location to another instruction, or changed its operands.
  if (!in.AcceptWord(Spelling(instruction.opcode()))) return location;
  int64_t position = 0;
  in.List("(", ")", [&] {
    if (AtShape(in)) ReadShape(in);
    const std::string_view name = in.Name("an operand");
    if (position++ == operand && name == instruction.operand(operand)->name()) {
      location = in.RangeOf(name);
    }
    while (in.AcceptAdjacent('#')) in.Integer();
  });
  return location;
}

}  // namespace ferry
