#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferry/ir/instruction.h"
#include "ferry/ir/name_table.h"

namespace ferry {

// A function: a graph of instructions with parameters and one root. Made by Module.
class Computation {
 public:
  Computation(const Computation&) = delete;
  Computation& operator=(const Computation&) = delete;
  ~Computation();

  const std::string& name() const { return name_; }  // Unique in its module.
  Module& module() const { return *module_; }

  const std::string& execution_thread() const { return execution_thread_; }
  void set_execution_thread(std::string thread) { execution_thread_ = std::move(thread); }

  Instruction* root() const { return root_; }
  void set_root(Instruction* root) { root_ = root; }

  // By number. Null where no instruction has claimed a number, which the verifier rejects.
  const Instructions& parameters() const { return parameters_; }
  Instruction* parameter(int64_t number) const { return parameters_[number]; }

  // The name is a wish, made unique; it defaults to the opcode's spelling.
  Instruction* Add(Opcode opcode, Shape shape, InstructionSpan operands,
                   Attributes attributes = NoAttrs{}, std::string_view name = {});
  // Takes the next free number.
  Instruction* AddParameter(Shape shape, std::string_view name = {});
  // Like `original`, which may be in any module, but on `operands`. Shares its callees, so across
  // modules the caller replaces them. Control dependencies are not copied.
  Instruction* AddClone(const Instruction& original, InstructionSpan operands);
  // Clones all that `callee` holds, on `arguments`, and returns the clone of its root.
  Instruction* AddInlined(const Computation& callee, InstructionSpan arguments);

  // `instruction` must be unused. Removing a parameter renumbers the later ones. Control
  // predecessors pass to its control successors.
  void Remove(Instruction* instruction);
  // Redirects all uses, then removes `instruction` unless it is a parameter or still in use.
  void Replace(Instruction* instruction, Instruction* replacement);
  // Removes `instruction` if nothing needs it, then likewise its operands. Keeps parameters.
  void RemoveIfDead(Instruction* instruction);

  // Snapshots, so they may be walked while the graph changes.
  Instructions instructions() const;  // In list order, where new instructions come last.
  // Every instruction after its operands and control predecessors, otherwise in list order. So a
  // new instruction comes just before its first user. Side effects run in this order, and in a
  // scheduled module it is the schedule.
  Instructions PostOrder() const;
  Instructions Callers() const;  // Those that have callees, in list order.
  int64_t instruction_count() const { return live_count_; }

  // `order` lists every instruction once.
  void SetOrder(InstructionSpan order);
  // Frees removed instructions and makes the list order equal PostOrder.
  void Compact();

 private:
  friend class Instruction;
  friend class Module;
  Computation(Module* module, std::string name);

  Module* module_;
  std::string name_;
  std::string execution_thread_ = "main";
  std::vector<std::unique_ptr<Instruction>> list_;
  int64_t live_count_ = 0;
  // These two let PostOrder and Callers skip a walk over every instruction, which in a large module
  // is a cache miss for each.
  bool is_in_post_order_ = true;
  std::optional<Instructions> callers_;  // Set by Compact, until it may be out of date.
  Instructions parameters_;
  Instruction* root_ = nullptr;
  NameTable names_;
};

}  // namespace ferry
