// The parts of a program that all of its computations share while they are lowered.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "ferry/codegen/kernel_compiler.h"
#include "ferry/codegen/lowering/buffer_assignment.h"
#include "ferry/codegen/lowering/lowering.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

struct ProgramAssembler {
  Slice AddAllocation(Allocation allocation);
  // Equal constants share their bytes.
  Slice AddConstant(const Instruction& constant, MemorySpace space);
  // Until the kernels are compiled, the program has one image that only lists their names.
  absl::StatusOr<KernelPlan> AddKernel(const Instruction& step,
                                       absl::Span<const SharedBuffer> shared);
  // Compiled once for all the calls that have the same computation and aliases.
  absl::StatusOr<std::shared_ptr<const Program>> HostProgram(const Instruction& call,
                                                             std::vector<InputOutputAlias> aliases);

  const CompileOptions& options;
  const MemoryUsage& memory;
  const BufferAssignment& assignment;
  KernelCompiler& kernels;
  const HostCompiler& compile_for_host;
  Program program;
  // With overlap off, every step writes this, so that each waits for the one before.
  std::shared_ptr<const Resource> turn;

  BySpace<std::optional<int32_t>> constant_allocations;
  BySpace<absl::flat_hash_map<std::string_view, Slice>> constants;
  absl::flat_hash_set<std::string> kernel_names;
  absl::flat_hash_map<std::string, std::shared_ptr<const Program>> host_programs;
};

}  // namespace ferry
