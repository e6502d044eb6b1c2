// Instructions in, machine code out. This header names no MLIR or LLVM type.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ferry/ir/instruction.h"
#include "ferry/passes/target.h"
#include "ferry/runtime/device/kernel.h"
#include "ferry/runtime/program/steps/control_flow.h"

namespace ferry {

// Every buffer that a generated kernel is given starts at a multiple of this.
inline constexpr int64_t kKernelAlignment = 16;

// The launches, in order, that compute one instruction. Each takes the same pointers: the
// operands, then the result's leaves, then the scratch buffer if there is one.
struct KernelPlan {
  std::vector<KernelLaunch> launches;  // None if there is nothing to compute.
  int64_t scratch_bytes = 0;           // Contents undefined at the first launch.
};

// A result leaf that is given the very bytes of an operand, as passes/analysis/buffers/in_place.h
// allows.
struct SharedBuffer {
  int64_t output = 0;
  int64_t operand = 0;
};

// Collects the kernels of one module, each distinct one once, and compiles them together.
class KernelCompiler {
 public:
  // Given a `cache_folder`, Compile keeps its code there, and takes it from there the next time.
  explicit KernelCompiler(const Target& target, std::string cache_folder = {});
  // Emits nothing, and plans no launches: for a program that is only to be measured.
  static std::unique_ptr<KernelCompiler> Dry();
  ~KernelCompiler();

  // `step` is a fusion, or a lone instruction that could be the root of one. All its arrays are
  // dense and row-major. `step` must outlive this object.
  absl::StatusOr<KernelPlan> Add(const Instruction& step, absl::Span<const SharedBuffer> shared);

  // For a CPU's loop of tiny steps, whose kernels have been added: one kernel that does them all.
  std::optional<LoopKernel> AddLoop(const WhileThunk& loop);

  // What Add(step, ...).scratch_bytes will be.
  static int64_t ScratchBytes(const Instruction& step, const Target& target);

  // Compiles on all cores. Each launch's kernel is in one of the images.
  absl::StatusOr<std::vector<KernelImage>> Compile();
  bool cache_hit() const;
  // Why Compile could not keep its code. That is no reason to fail.
  const absl::Status& cache_status() const;

  // All kernels as one unit, for people and for other tools.
  absl::StatusOr<std::string> EmitMlir();
  absl::StatusOr<std::string> EmitLlvm();
  absl::StatusOr<std::string> EmitBinary();  // PTX text, or an AMD code object.

 private:
  KernelCompiler();

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ferry
