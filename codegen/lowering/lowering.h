// From a scheduled module to a program.
#pragma once

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "ferry/codegen/kernel_compiler.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

// Compiles the computation of a host call, as a module of its own, for the CPU.
using HostCompiler = std::function<absl::StatusOr<std::shared_ptr<const Program>>(Module&)>;

// Assigns buffers and turns each step of a module that has been through the pipeline into thunks.
// The kernels that they launch are added to `kernels`, which the caller compiles; until then the
// program has only their names.
absl::StatusOr<Program> LowerToThunks(const Module& module, const CompileOptions& options,
                                      KernelCompiler& kernels,
                                      const HostCompiler& compile_for_host);

}  // namespace ferry
