// The operations and their traits, from the table in opcodes.def.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace ferry {

enum class Opcode : uint8_t {
#define FERRY_OP(name, ...) name,
#include "ferry/ir/opcodes.def"
};

inline constexpr std::array kOpcodes = {
#define FERRY_OP(name, ...) Opcode::name,
#include "ferry/ir/opcodes.def"
};

enum OpcodeTrait : uint32_t {
  kElementwise = 1 << 0,  // Element i of the result depends on element i of each operand alone.
  kCommutative = 1 << 1,
  kExpensive = 1 << 2,  // Costs many instructions an element.
  kMovesData = 1 << 3,  // Rearranges elements without arithmetic.
  kCallsComputation = 1 << 4,
  kCollective = 1 << 5,
  kHasEffect = 1 << 6,  // Runs even if unused, and in the order of the text.
  kNeedsPeer = 1 << 7,  // Talks to another program. It is read, verified and printed, but not run.

  // With one of these, the operands and the result have one shape, of such a type, and the
  // operation needs no rule of its own in ir/verify/.
  kOnAnyType = 1 << 8,
  kOnNumbers = 1 << 9,  // All but pred.
  kOnBits = 1 << 10,    // Integers and pred.
  kOnIntegers = 1 << 11,
  kOnFloats = 1 << 12,
  kOnInexact = 1 << 13,  // Floats and complex numbers.
  kOnSigned = 1 << 14,   // Signed integers, floats and complex numbers.
  kOnReals = 1 << 15,    // Integers and floats.

  kIsExpanded = 1 << 16,  // No emitter has it: passes/expand/ writes it in other operations.
};

inline constexpr int kVariadic = -1;

struct OpcodeInfo {
  std::string_view spelling;
  int operand_count;  // Or kVariadic.
  int traits;
};

const OpcodeInfo& InfoOf(Opcode opcode);
std::optional<Opcode> ParseOpcode(std::string_view spelling);

inline std::string_view Spelling(Opcode opcode) { return InfoOf(opcode).spelling; }
inline bool HasTrait(Opcode opcode, OpcodeTrait trait) {
  return (InfoOf(opcode).traits & trait) != 0;
}

}  // namespace ferry
