#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "ferry/ir/attributes.h"
#include "ferry/ir/opcode.h"
#include "ferry/ir/shape.h"
#include "ferry/ir/source.h"

namespace ferry {

class Computation;
class Instruction;
class Module;

using Instructions = std::vector<Instruction*>;
using InstructionSpan = absl::Span<Instruction* const>;

// One operation and the value it defines. Made by Computation::Add.
class Instruction {
 public:
  Instruction(const Instruction&) = delete;
  Instruction& operator=(const Instruction&) = delete;
  ~Instruction();

  Opcode opcode() const { return opcode_; }
  bool Is(Opcode opcode) const { return opcode_ == opcode; }
  bool Has(OpcodeTrait trait) const { return HasTrait(opcode_, trait); }
  bool IsCustomCall(std::string_view target) const;

  const std::string& name() const { return name_; }  // Unique in its computation.
  int64_t id() const { return id_; }                 // Unique in its module; grows with age.
  Computation* parent() const { return parent_; }
  Module& module() const;
  bool is_root() const;
  // A removed instruction stays readable until the pass ends, so a walk can skip it.
  bool removed() const { return removed_; }

  const Shape& shape() const { return shape_; }
  Shape& mutable_shape() { return shape_; }

  template <typename Attrs>
  const Attrs& attrs() const {
    return std::get<Attrs>(attributes_);
  }
  template <typename Attrs>
  Attrs& attrs() {
    return std::get<Attrs>(attributes_);
  }
  const Attributes& attributes() const { return attributes_; }
  // Shorthands for the attributes that most passes read.
  const Dims& dimensions() const { return attrs<DimensionsAttrs>().dimensions; }
  const Literal& literal() const { return attrs<ConstantAttrs>().value; }
  int64_t tuple_index() const { return attrs<TupleIndexAttrs>().index; }
  int64_t parameter_number() const { return attrs<ParameterAttrs>().number; }

  const Instructions& operands() const { return operands_; }
  Instruction* operand(int64_t i) const { return operands_[i]; }
  int64_t operand_count() const { return static_cast<int64_t>(operands_.size()); }
  void SetOperand(int64_t i, Instruction* operand);
  void SetOperands(InstructionSpan operands);
  void ReplaceOperand(const Instruction* from, Instruction* to);  // In every position.

  // Each user once, in an order that is deterministic but means nothing.
  const Instructions& users() const { return users_; }
  // Also as the root. `replacement` itself keeps using this instruction, if it does.
  void ReplaceAllUsesWith(Instruction* replacement);

  // while: condition, body. conditional: its branches, with true before false.
  // select-and-scatter: select, scatter.
  const std::vector<Computation*>& callees() const { return callees_; }
  Computation* callee(int64_t i = 0) const { return callees_[i]; }
  void SetCallees(std::vector<Computation*> callees);
  Computation* while_condition() const { return callees_[0]; }
  Computation* while_body() const { return callees_[1]; }

  const Instructions& control_predecessors() const { return control_predecessors_; }
  const Instructions& control_successors() const { return control_successors_; }
  void AddControlPredecessor(Instruction* predecessor);
  void DropControlDependencies();

  // Whether it must run even if unused: it, or something that it calls, has the trait kHasEffect or
  // is a custom call that declares a side effect.
  bool HasSideEffect() const;

  // Values are as written, quotes included; the accessors below add and strip the quotes.
  const std::vector<RawAttribute>& frontend_attributes() const { return frontend_attributes_; }
  std::vector<RawAttribute>& frontend_attributes() { return frontend_attributes_; }
  std::optional<std::string_view> FrontendAttribute(std::string_view name) const;
  void SetFrontendAttribute(std::string_view name, std::string_view value);
  void EraseFrontendAttribute(std::string_view name);

  // The frontend attribute _xla_compute_type="host".
  bool is_host_compute() const;
  void set_host_compute(bool on_host);

  // Shardings, backend configurations and attributes that Ferry does not know.
  const std::vector<RawAttribute>& raw_attributes() const { return raw_attributes_; }
  std::vector<RawAttribute>& raw_attributes() { return raw_attributes_; }

  const Metadata& metadata() const;
  void set_metadata(Metadata metadata);
  SourceRange location() const { return location_; }  // Of the opcode in the text.
  void set_location(SourceRange location) { location_ = location; }
  // Takes the location and metadata of the instruction that this one was derived from.
  void InheritOrigin(const Instruction& origin);

 private:
  friend class Computation;
  struct UserIndex;

  Instruction(Computation* parent, int64_t id, Opcode opcode, Shape shape, Attributes attributes);
  void NoteInput(const Instruction& input);  // Tells the parent if its list is now out of order.
  void AddUse(Instruction* user);
  void RemoveUse(Instruction* user);
  int64_t FindUser(const Instruction* user) const;

  // What every walk reads comes first, in as few cache lines as it can.
  Opcode opcode_;
  bool removed_ = false;
  int32_t slot_ = 0;  // In the parent's list.
  Instructions operands_;
  std::vector<Computation*> callees_;
  Computation* parent_;
  Instructions control_predecessors_;
  Instructions users_;
  int64_t id_;
  std::vector<RawAttribute> frontend_attributes_;
  Shape shape_;
  Attributes attributes_;
  std::string name_;
  std::vector<int32_t> use_counts_;        // For each of users_.
  std::unique_ptr<UserIndex> user_index_;  // Only once users_ is too long to search.
  Instructions control_successors_;
  std::vector<RawAttribute> raw_attributes_;
  std::shared_ptr<const Metadata> metadata_;
  SourceRange location_;
};

// Custom-call targets that the compiler itself gives a meaning.
inline constexpr std::string_view kAnnotatePlacement = "annotate_device_placement";
inline constexpr std::string_view kMoveToHost = "MoveToHost";
inline constexpr std::string_view kMoveToDevice = "MoveToDevice";
inline constexpr std::string_view kAllocateBuffer = "AllocateBuffer";
inline constexpr std::string_view kHostExecute = "HostExecute";
// Gives the process's random counter as a u64[2], and adds its backend_config to it.
inline constexpr std::string_view kAdvanceRandomCounter = "ferry_advance_random_counter";

}  // namespace ferry
