#include "ferry/passes/placement/annotations.h"

#include "ferry/ir/diagnostics.h"
#include "ferry/passes/rewriting/substitution.h"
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

void Bypass(Instruction* identity) { Substitute(identity, identity->operand(0)); }

}  // namespace ferry
