// A whole program: its computations, its entry, and what its HloModule line says.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ferry/ir/computation.h"
#include "ferry/ir/instruction.h"
#include "ferry/ir/name_table.h"
#include "ferry/ir/source.h"

namespace ferry {

// A result leaf that takes over the buffer of a donated parameter leaf.
struct InputOutputAlias {
  ShapeIndex output;
  int64_t parameter = 0;
  ShapeIndex parameter_index;
  bool must_alias = false;
};

// What the HloModule line says. It is the authority on where parameters and results live.
struct ModuleHeader {
  std::string name;
  std::vector<Shape> parameter_shapes;
  Shape result_shape;
  std::vector<InputOutputAlias> aliases;
  bool is_scheduled = false;
  std::vector<RawAttribute> raw_attributes;
  SourceRange location;  // Of the word HloModule.
};

struct Warning {
  SourceRange location;
  std::string message;
};

class Module {
 public:
  explicit Module(std::string name);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  // Takes over the computations of `other`, so pointers into it stay valid.
  Module& operator=(Module&& other) noexcept;
  ~Module();

  const ModuleHeader& header() const { return header_; }
  ModuleHeader& header() { return header_; }

  Computation* entry() const { return entry_; }
  // Also sets the header's shapes from the parameters and root of `entry`.
  void SetEntry(Computation* entry);

  Computation* AddComputation(std::string_view name);  // The name is a wish, made unique.
  // Of a computation in any module. One from this module shares its callees with its clone; one
  // from another brings clones of them along.
  Computation* AddClone(const Computation& original);
  // Returns whether there were any that the entry does not reach.
  bool RemoveUnreachableComputations();

  // Snapshots, so they may be walked while the module changes.
  std::vector<Computation*> computations() const;  // All, callees before their callers.
  // The entry and what it reaches through while, conditional and call, callees first: the
  // computations whose instructions run as steps, unlike the bodies of fusions and reductions.
  std::vector<Computation*> ControlFlowComputations() const;
  Instructions PostOrder() const;  // Of each of computations().

  // A module with the same source whose entry is a clone of `computation`.
  std::unique_ptr<Module> Extract(const Computation& computation) const;
  std::unique_ptr<Module> Clone() const;

  // Frees removed instructions. The pass manager calls it after each pass.
  void Compact();

  const SourceFile* source() const { return source_.get(); }  // Null if built in code.
  void set_source(std::shared_ptr<const SourceFile> source) { source_ = std::move(source); }
  const StackFrameTables& stack_frames() const { return *stack_frames_; }
  void set_stack_frames(StackFrameTables tables);

  // The library never prints: it collects warnings here. See diagnostics.h.
  const std::vector<Warning>& warnings() const { return warnings_; }
  std::vector<Warning>& warnings() { return warnings_; }

 private:
  friend class Computation;
  int64_t NextInstructionId() { return next_instruction_id_++; }

  ModuleHeader header_;
  std::vector<std::unique_ptr<Computation>> computations_;
  Computation* entry_ = nullptr;
  NameTable names_;
  int64_t next_instruction_id_ = 0;
  std::shared_ptr<const SourceFile> source_;
  std::shared_ptr<const StackFrameTables> stack_frames_;
  std::vector<Warning> warnings_;
};

}  // namespace ferry
