// The one description of each opcode's attributes, from which they are both read and written.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "ferry/ir/attributes.h"
#include "ferry/ir/text/scanner.h"

namespace ferry {

enum class Presence : uint8_t {
  kRequired,
  kOptional,       // Written unless it has its default value.
  kAlwaysWritten,  // Optional when read.
  kNeverWritten,   // Another spelling of some other field.
};

// One `name=value` after an instruction's operands.
struct Field {
  std::string_view name;
  Presence presence;
  void (*read)(Scanner& in, Attributes& attributes);
  void (*write)(const Attributes& attributes, std::string& out);
};

// In the order in which they are written.
absl::Span<const Field> FieldsOf(Opcode opcode);

// One `name=computation`, or `name={computations}`.
struct CalleeField {
  static constexpr int kList = -1;

  Opcode opcode;
  std::string_view name;
  int position;  // Among Instruction::callees, or kList for all of them.
};

// Where there is a list, the single forms are alternatives to it.
absl::Span<const CalleeField> CalleeFieldsOf(Opcode opcode);

}  // namespace ferry
