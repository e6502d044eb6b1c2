// What a set of instructions looks like as one kernel. Fusion asks whether it can be one, the
// emitters ask how to run it, and buffer assignment asks what it may overwrite.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/instruction.h"
#include "ferry/passes/analysis/geometry.h"

namespace ferry {

// Whether a kernel can compute `instruction` at a position of its choice.
bool HasIndexedForm(const Instruction& instruction);

struct KernelBody {
  // Of a fusion, or of a lone instruction.
  static KernelBody Of(const Instruction& step);

  std::vector<const Instruction*> members;  // Operands before their users.
  std::vector<const Instruction*> inputs;   // The kernel's operands, in order.
  std::vector<const Instruction*> outputs;  // Arrays, or a lone variadic reduction.
};

// A kernel sweeps the positions of one array, its domain. These say where, relative to the position
// at hand, it needs a value.
enum Access : uint8_t {
  kAtElement = 1 << 0,
  kAtRow = 1 << 1,  // At the number of the element's row, in a kernel with reductions.
  kElsewhere = 1 << 2,
};

struct KernelAnalysis {
  struct Use {
    uint8_t access = 0;
    int stage = 0;  // The longest chain of heroes that ends in the value.
  };

  Use UseOf(const Instruction& value) const;
  bool reduces() const { return !rows.groups.empty(); }

  FusionKind kind = FusionKind::kLoop;
  int64_t element_count = 0;  // Of the domain.
  // The parallel reductions or tiled transposes, which threads compute together.
  std::vector<const Instruction*> heroes;
  RowGeometry rows;             // Of every reduction among the heroes.
  TransposeGeometry transpose;  // Of every transpose among the heroes.
  // The dynamic-update-slice that is the only output, if any. Its update is the domain.
  const Instruction* update = nullptr;
  // Whether a reduction flows back into the elements of its row, as in a softmax.
  bool revisits_rows = false;
  absl::flat_hash_map<const Instruction*, Use> uses;  // Of members and inputs.
};

// Unset if no emitter can run `body` as one kernel.
std::optional<KernelAnalysis> AnalyzeKernel(const KernelBody& body);

// The first member that no kernel can compute, or null. AnalyzeKernel does not look for one.
const Instruction* MemberWithoutKernel(const KernelBody& body);

}  // namespace ferry
