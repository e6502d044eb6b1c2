#include "ferry/ir/printer.h"

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "ferry/ir/text/annotations.h"
#include "ferry/ir/text/fields.h"
#include "ferry/ir/text/literal_text.h"
#include "ferry/ir/text/values.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// How an instruction refers to others, and to computations.
struct Naming {
  absl::FunctionRef<void(const Instruction&, std::string&)> instruction;
  absl::FunctionRef<void(const Computation&, std::string&)> computation;
};

// Whether the name needs a '%', without which the parser would take it for a keyword or a number.
bool NeedsSigil(std::string_view name) {
  for (const std::string_view keyword : {"ROOT", "ENTRY", "HloModule", "FileNames", "FunctionNames",
                                         "FileLocations", "StackFrames"}) {
    if (name == keyword) return true;
  }
  return absl::ascii_isdigit(name[0]) || name[0] == '-';
}

constexpr auto kWriteName = [](const auto& named, std::string& out) {
  Append(out, NeedsSigil(named.name()) ? "%" : "", named.name());
};

template <typename Item, typename Write>
void WriteList(const std::vector<Item*>& items, Write write, std::string& out) {
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out += ", ";
    write(*items[i], out);
  }
}

void WriteFields(const Instruction& instruction, std::string& out) {
  for (const Field& field : FieldsOf(instruction.opcode())) {
    if (field.presence == Presence::kNeverWritten) continue;
    std::string value;
    field.write(instruction.attributes(), value);
    if (field.presence == Presence::kOptional) {
      std::string by_default;
      field.write(DefaultAttributes(instruction.opcode()), by_default);
      if (value == by_default) continue;
    }
    Append(out, ", ", field.name, "=", value);
  }
}

bool IsTwoWayBranch(const Instruction& instruction) {
  return instruction.Is(Opcode::kConditional) && instruction.callees().size() == 2 &&
         instruction.operand_count() > 0 &&
         instruction.operand(0)->shape().type() == ElementType::kPred;
}

void WriteCallees(const Instruction& instruction, const Naming& naming, std::string& out) {
  const std::vector<Computation*>& callees = instruction.callees();
  if (callees.empty()) return;
  for (const CalleeField& field : CalleeFieldsOf(instruction.opcode())) {
    if (field.position == CalleeField::kList) {
      if (IsTwoWayBranch(instruction)) continue;
      Append(out, ", ", field.name, "={");
      WriteList(callees, naming.computation, out);
      out += '}';
      return;
    }
    if (field.position >= std::ssize(callees)) return;
    Append(out, ", ", field.name, "=");
    naming.computation(*callees[field.position], out);
  }
}

// All that follows the '=', except the metadata.
void WriteDefinition(const Instruction& instruction, const Naming& naming, std::string& out) {
  Append(out, instruction.shape().ToString(), " ", Spelling(instruction.opcode()), "(");
  if (instruction.Is(Opcode::kParameter)) Append(out, instruction.parameter_number());
  if (instruction.Is(Opcode::kConstant)) WriteLiteral(instruction.literal(), out);
  WriteList(instruction.operands(), naming.instruction, out);
  out += ')';
  WriteFields(instruction, out);
  WriteCallees(instruction, naming, out);
  WriteRawAttributes(instruction.raw_attributes(), out);
  if (!instruction.frontend_attributes().empty()) {
    out += ", frontend_attributes=";
    WriteFrontendAttributes(instruction.frontend_attributes(), out);
  }
  if (!instruction.control_predecessors().empty()) {
    out += ", control-predecessors={";
    WriteList(instruction.control_predecessors(), naming.instruction, out);
    out += '}';
  }
}

void WriteInstruction(const Instruction& instruction, std::string& out) {
  if (instruction.is_root()) out += "ROOT ";
  kWriteName(instruction, out);
  out += " = ";
  WriteDefinition(instruction, {kWriteName, kWriteName}, out);
  if (const std::string metadata = MetadataText(instruction.metadata()); !metadata.empty()) {
    Append(out, ", metadata=", metadata);
  }
}

void WriteComputation(const Computation& computation, std::string& out) {
  out += &computation == computation.module().entry() ? "\nENTRY " : "\n";
  kWriteName(computation, out);
  out += " {\n";
  for (const Instruction* instruction : computation.PostOrder()) {
    out += "  ";
    WriteInstruction(*instruction, out);
    out += '\n';
  }
  out += '}';
  if (computation.execution_thread() != "main") {
    out += ", execution_thread=";
    PlainSyntax::Write(computation.execution_thread(), out);
  }
  out += '\n';
}

// Refers to instructions by position, and to computations by the order in which bodies with
// different text are first met.
class Fingerprinter {
 public:
  std::string Of(const Instruction& instruction) {
    const auto write_shape = [](const Instruction& operand, std::string& out) {
      out += operand.shape().ToString();
    };
    std::string line;
    Write(instruction, write_shape, line);
    return bodies_ + line;
  }

 private:
  void Write(const Instruction& instruction,
             absl::FunctionRef<void(const Instruction&, std::string&)> write_operand,
             std::string& out) {
    const auto write_callee = [this](const Computation& callee, std::string& to) {
      Append(to, NumberOf(callee));
    };
    WriteDefinition(instruction, {write_operand, write_callee}, out);
  }

  int64_t NumberOf(const Computation& computation) {
    if (const auto known = numbers_.find(&computation); known != numbers_.end()) {
      return known->second;
    }
    const auto [body, is_new] = by_text_.emplace(BodyText(computation), by_text_.size());
    if (is_new) Append(bodies_, "{\n", body->first, "}\n");
    return numbers_[&computation] = body->second;
  }

  std::string BodyText(const Computation& computation) {
    absl::flat_hash_map<const Instruction*, int64_t> positions;
    const auto write_position = [&](const Instruction& operand, std::string& out) {
      Append(out, positions.at(&operand));
    };
    std::string text;
    for (const Instruction* instruction : computation.PostOrder()) {
      if (instruction->is_root()) text += "ROOT ";
      Write(*instruction, write_position, text);
      text += '\n';
      positions.emplace(instruction, positions.size());
    }
    return text;
  }

  absl::flat_hash_map<const Computation*, int64_t> numbers_;
  absl::flat_hash_map<std::string, int64_t> by_text_;
  std::string bodies_;
};

}  // namespace

std::string Print(const Module& module) {
  std::string text;
  WriteHeader(module.header(), text);
  WriteStackFrameTables(module.stack_frames(), text);
  for (const Computation* computation : module.computations()) WriteComputation(*computation, text);
  return text;
}

std::string Print(const Instruction& instruction) {
  std::string text;
  WriteInstruction(instruction, text);
  return text;
}

std::string Fingerprint(const Instruction& instruction) { return Fingerprinter().Of(instruction); }

}  // namespace ferry
