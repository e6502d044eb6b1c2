#include "ferry/api/compiler.h"

#include <utility>

#include "ferry/codegen/lowering/lowering.h"
#include "ferry/support/status.h"

namespace ferry {

absl::Status Compiler::Optimize(Module& module) const {
  return pipeline_.Run(module, options_, observer_);
}

absl::StatusOr<Compiler::Lowered> Compiler::Lower(Module& module) const {
  FERRY_RETURN_IF_ERROR(Optimize(module));
  auto kernels = std::make_unique<KernelCompiler>(options_.target, cache_folder_);
  FERRY_ASSIGN_OR_RETURN(Program program,
                         LowerToThunks(module, options_, *kernels, [this](Module& host_module) {
                           return CompileForHost(host_module);
                         }));
  return Lowered{std::move(program), std::move(kernels)};
}

absl::StatusOr<Compiler::Compiled> Compiler::Compile(Module& module) const {
  FERRY_ASSIGN_OR_RETURN(Lowered lowered, Lower(module));
  FERRY_ASSIGN_OR_RETURN(lowered.program.kernels, lowered.kernels->Compile());
  return Compiled{std::make_shared<Program>(std::move(lowered.program)),
                  lowered.kernels->cache_hit()};
}

absl::StatusOr<std::shared_ptr<const Program>> Compiler::CompileForHost(Module& module) const {
  Compiler host = *this;
  host.options_ = {.target = Target::Cpu(), .unroll_limit = options_.unroll_limit};
  FERRY_ASSIGN_OR_RETURN(Compiled compiled, host.Compile(module));
  return std::move(compiled.program);
}

}  // namespace ferry
