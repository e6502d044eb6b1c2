#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ferry/ir/attributes.h"
#include "ferry/runtime/buffer_use.h"

namespace ferry {

// An integer that the launching thread works out: an offset, a trip count, a branch index. Only a
// kLoad makes that thread wait for the device.
struct ScalarExpr {
  enum class Kind : uint8_t {
    kConstant,   // `value`
    kIteration,  // Of the loop numbered `value`, from 0 each time that loop is entered.
    kLoad,       // The scalar in `slice`.
    kOperation,  // `opcode` on `operands`, as HLO defines it.
  };

  Kind kind = Kind::kConstant;
  ElementType type = ElementType::kS64;  // An integer type or pred; results wrap to it.
  int64_t value = 0;
  Slice slice;
  Opcode opcode = Opcode::kAdd;  // One that ir/integer_ops.h evaluates.
  Comparison comparison = Comparison::kEq;
  std::vector<std::shared_ptr<const ScalarExpr>> operands;
};

using ScalarExprPtr = std::shared_ptr<const ScalarExpr>;

std::string ToString(const ScalarExpr& expr);

}  // namespace ferry
