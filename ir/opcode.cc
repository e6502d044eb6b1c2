#include "ferry/ir/opcode.h"

#include <array>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/attributes.h"

namespace ferry {
namespace {

constexpr std::array kInfos = {
#define FERRY_OP(name, spelling, operands, attributes, traits) \
  OpcodeInfo{spelling, operands, traits},
#include "ferry/ir/opcodes.def"
};

template <typename Attrs>
Attributes MakeDefault() {
  return Attrs{};
}

constexpr std::array kAttributeFactories = {
#define FERRY_OP(name, spelling, operands, attributes, traits) &MakeDefault<attributes>,
#include "ferry/ir/opcodes.def"
};

}  // namespace

const OpcodeInfo& InfoOf(Opcode opcode) { return kInfos[static_cast<size_t>(opcode)]; }

std::optional<Opcode> ParseOpcode(std::string_view spelling) {
  static const auto* const kBySpelling = new absl::flat_hash_map<std::string_view, Opcode>{
#define FERRY_OP(name, spelling, ...) {spelling, Opcode::name},
#include "ferry/ir/opcodes.def"
  };
  const auto found = kBySpelling->find(spelling);
  if (found == kBySpelling->end()) return std::nullopt;
  return found->second;
}

Attributes DefaultAttributes(Opcode opcode) {
  return kAttributeFactories[static_cast<size_t>(opcode)]();
}

}  // namespace ferry
