#include "ferry/passes/placement/annotations.h"

#include "ferry/ir/builder.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/support/strings.h"

namespace ferry {

bool IsMoveAnnotation(const Instruction& instruction) {
  return instruction.IsCustomCall(kMoveToHost) || instruction.IsCustomCall(kMoveToDevice);
}

bool IsDeviceHint(const Instruction& instruction) {
  return instruction.IsCustomCall(kPinToDevice) || instruction.IsCustomCall(kPinToDeviceSram);
}

absl::Status CheckAnnotation(const Instruction& annotation) {
  if (annotation.operand_count() != 1) {
    return ErrorAt(annotation, Cat("annotation '", annotation.name(), "' has ",
                                   annotation.operand_count(), " operands, expected 1"));
  }
  const Shape& annotated = annotation.operand(0)->shape();
  if (!SameIgnoringLayout(annotation.shape(), annotated)) {
    return ErrorAt(annotation, Cat("annotation '", annotation.name(), "' is ",
                                   annotation.shape().ToStringWithoutLayout(), ", expected ",
                                   annotated.ToStringWithoutLayout(), " like its operand"));
  }
  return absl::OkStatus();
}

void Bypass(Instruction* identity) {
  Instruction* source = identity->operand(0);
  if (identity->shape().layout().minor_to_major != source->shape().layout().minor_to_major) {
    // The value of a bitcast depends on the layout of its operand.
    const Shape relaid = identity->shape().WithSpace(source->shape().space());
    for (Instruction* user : Instructions(identity->users())) {
      if (!user->Is(Opcode::kBitcast)) continue;
      user->SetOperand(0, Builder(identity).Op(Opcode::kCopy, relaid, {source}));
    }
  }
  identity->parent()->Replace(identity, source);
}

}  // namespace ferry
