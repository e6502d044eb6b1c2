#include "ferry/codegen/lowering/program_assembler.h"

#include <utility>

#include "ferry/ir/printer.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {

Slice ProgramAssembler::AddAllocation(Allocation allocation) {
  const int64_t size = allocation.size;
  program.allocations.push_back(std::move(allocation));
  return {static_cast<int32_t>(program.allocations.size() - 1), 0, size};
}

Slice ProgramAssembler::AddConstant(const Instruction& constant, MemorySpace space) {
  const absl::Span<const std::byte> bytes =
      constant.Is(Opcode::kConstant) ? constant.literal().bytes() : absl::Span<const std::byte>();
  const auto [known, is_new] = constants[space].try_emplace(
      std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  if (!is_new) return known->second;

  std::optional<int32_t>& id = constant_allocations[space];
  if (!id) id = AddAllocation({.space = space, .constants = std::vector<std::byte>()}).allocation;
  Allocation& allocation = program.allocations[*id];
  const int64_t size = std::ssize(bytes);
  const int64_t offset =
      RoundUp(allocation.size, size < kBufferAlignment ? kKernelAlignment : kBufferAlignment);
  allocation.constants->resize(offset);
  allocation.constants->insert(allocation.constants->end(), bytes.begin(), bytes.end());
  allocation.size = offset + size;
  return known->second = {*id, offset, size};
}

absl::StatusOr<KernelPlan> ProgramAssembler::AddKernel(const Instruction& step,
                                                       absl::Span<const SharedBuffer> shared) {
  FERRY_ASSIGN_OR_RETURN(KernelPlan plan, kernels.Add(step, shared));
  program.kernels.resize(1);
  for (const KernelLaunch& launch : plan.launches) {
    if (kernel_names.insert(launch.kernel).second)
      program.kernels[0].names.push_back(launch.kernel);
  }
  return plan;
}

absl::StatusOr<std::shared_ptr<const Program>> ProgramAssembler::HostProgram(
    const Instruction& call, std::vector<InputOutputAlias> aliases) {
  std::string key = Fingerprint(call);
  for (const InputOutputAlias& alias : aliases) {
    Append(key, " ", call.shape().LeafNumber(alias.output), ":", alias.parameter);
  }
  if (const auto known = host_programs.find(key); known != host_programs.end()) {
    return known->second;
  }
  const std::unique_ptr<Module> module = call.module().Extract(*call.callee());
  module->header().aliases = std::move(aliases);
  FERRY_ASSIGN_OR_RETURN(std::shared_ptr<const Program> compiled, compile_for_host(*module));
  return host_programs[key] = std::move(compiled);
}

}  // namespace ferry
