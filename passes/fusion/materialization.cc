#include "ferry/passes/fusion/materialization.h"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <vector>

#include "ferry/passes/analysis/dequantization.h"
#include "ferry/passes/analysis/kernels/kernel_analysis.h"
#include "ferry/passes/analysis/kernels/work.h"
#include "ferry/passes/cost/cost_model.h"

namespace ferry {
namespace {

constexpr double kLoadWork = 4;  // Of loading an element, in simple instructions.
// Tiny arrays are always cheaper to recompute than to launch a kernel for, but not to compile.
constexpr int64_t kMaxRepeatedInstructions = 24;
constexpr int64_t kMaxSites = 8;
constexpr int64_t kMostElementsInWord = 16;  // Of weights that a program packs by itself.

// Tells apart the index expressions at which a kernel evaluates a value: equal paths, equal index.
using Path = uint64_t;

Path Extend(Path path, const Instruction& through, int64_t operand) {
  const uint64_t mixed =
      (path + through.id() * uint64_t{1'000'003} + operand + 1) * uint64_t{0x9E3779B97F4A7C15};
  return mixed ^ (mixed >> 29);
}

// A place that needs a value, and how many of its elements it evaluates.
struct Site {
  Path path;
  double evaluations;
};

// One evaluation that an element of a value takes, `count` times over.
struct Evaluation {
  auto key() const { return std::tuple(instruction->id(), path, loaded); }

  const Instruction* instruction;
  Path path;
  bool loaded;
  double count;
};

// All that a kernel does to produce one element of a value.
using Cone = std::vector<Evaluation>;

// Whether storing its operand always beats storing the instruction itself.
bool IsTransparent(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kBroadcast:
    case Opcode::kConstant:
    case Opcode::kIota:
    case Opcode::kReshape:
      return true;
    case Opcode::kConvert:
      return instruction.shape().byte_size() > instruction.operand(0)->shape().byte_size();
    default:
      return false;
  }
}

// Whether it shapes the kernel that computes it. Such kernels grow later, by merging.
bool NeedsOwnKernel(const Instruction& instruction) {
  return instruction.Is(Opcode::kDynamicUpdateSlice) || instruction.Is(Opcode::kGetTupleElement) ||
         (instruction.shape().is_array() && ParallelReduction(instruction)) ||
         TiledTranspose(instruction);
}

bool IsOversized(const Cone& cone, int64_t share) {
  return cone.size() > kMaxKernelInstructions / share ||
         std::ranges::count(cone, true, &Evaluation::loaded) >= kMaxKernelBuffers / share;
}

class Planner {
 public:
  Planner(const FusionBoundaries& boundaries, const Hardware& hardware)
      : boundaries_(boundaries), hardware_(hardware) {}

  MaterializationPlan Run(InstructionSpan post_order) && {
    values_.reserve(post_order.size());
    for (const Instruction* instruction : post_order) {
      values_[instruction] = {.fusible = boundaries_.IsFusible(*instruction),
                              .stored = instruction->is_root(),
                              .pending_users = std::ssize(instruction->users())};
    }
    for (const Instruction* user : std::views::reverse(post_order)) SpreadDemand(*user);
    for (const Instruction* instruction : post_order) Decide(*instruction);
    MaterializationPlan plan;
    plan.reserve(post_order.size());
    for (const Instruction* instruction : post_order) {
      const Value& value = at(*instruction);
      const bool stored = value.stored || !value.inlined;
      plan[instruction] = {value.inlined, stored, stored && !Stays(*instruction)};
    }
    return plan;
  }

 private:
  struct Value {
    bool fusible = false;
    bool stored = false;
    bool inlined = false;
    int64_t pending_users = 0;
    absl::InlinedVector<Site, 2> sites;
    Cone cone;  // While it is inlined and has users to come.
  };

  Value& at(const Instruction& instruction) { return values_.at(&instruction); }

  // Whether the instruction, if it is needed in memory, gets there without a generated kernel.
  bool Stays(const Instruction& instruction) {
    return !at(instruction).fusible || instruction.Is(Opcode::kReshape) ||
           instruction.Is(Opcode::kConstant) || boundaries_.IsLaunchScalar(instruction);
  }

  bool IsEvaluatedOnce(const Instruction& instruction) {
    const Value& value = at(instruction);
    return value.sites.size() == 1 && value.sites[0].evaluations <= ElementCount(instruction);
  }

  // Tells the operands of `user` who needs them. Users come before their operands.
  void SpreadDemand(const Instruction& user) {
    Value& value = at(user);
    if (!value.fusible || NeedsOwnKernel(user) || boundaries_.IsLaunchScalar(user)) {
      value.stored = true;
    }
    if (value.stored && Stays(user)) {
      for (const Instruction* operand : user.operands()) at(*operand).stored = true;
      return;
    }
    const bool is_update = user.Is(Opcode::kDynamicUpdateSlice);
    if (is_update) at(*user.operand(0)).stored = true;
    absl::InlinedVector<Site, 2> sites;
    if (IsTransparent(user) || (!value.stored && IsEvaluatedOnce(user))) sites = value.sites;
    if (sites.empty() || value.stored) {
      const double count = ElementCount(is_update ? *user.operand(1) : user);
      sites.push_back({Extend(0, user, -1), count});
    }
    for (int64_t i = 0; i < user.operand_count(); ++i) {
      auto& known = at(*user.operand(i)).sites;
      for (Site site : sites) {
        if (!PreservesPositions(user, i)) site.path = Extend(site.path, user, i);
        site.evaluations *= ReadsPerElement(user, i);
        if (known.size() < kMaxSites && std::ranges::count(known, site.path, &Site::path) == 0) {
          known.push_back(site);
        }
      }
    }
  }

  // Operands come before their users.
  void Decide(const Instruction& instruction) {
    Value& value = at(instruction);
    if (value.fusible) {
      if (instruction.Is(Opcode::kDynamicUpdateSlice)) ProtectTarget(instruction);
      Cone cone = BoundedCone(instruction);
      value.inlined = ShouldInline(instruction, cone);
      if (value.inlined) {
        value.cone = std::move(cone);
      } else {
        Store(instruction);
      }
    }
    Instructions operands = instruction.operands();
    std::ranges::sort(operands, {}, &Instruction::id);
    operands.erase(std::ranges::unique(operands).begin(), operands.end());
    for (const Instruction* operand : operands) {
      if (--at(*operand).pending_users == 0) at(*operand).cone = Cone();
    }
  }

  bool ShouldInline(const Instruction& instruction, const Cone& cone) {
    if (instruction.shape().is_tuple() || IsTransparent(instruction)) return true;
    if (boundaries_.IsLaunchScalar(instruction)) return cone.size() <= kMaxRepeatedInstructions;
    if (at(instruction).stored || IsOversized(cone, /*share=*/2)) return false;
    return IsEvaluatedOnce(instruction) || IsCheaperToRecompute(instruction, cone);
  }

  bool IsCheaperToRecompute(const Instruction& instruction, const Cone& cone) {
    const double count = ElementCount(instruction);
    double bytes_read = 0;
    double work = 0;
    int64_t repeated = 0;
    bool reads_quantized = false;
    for (const Evaluation& step : cone) {
      const Shape& shape = ArrayShape(*step.instruction);
      if (step.loaded) {
        bytes_read +=
            std::min<double>(shape.byte_size(), step.count * count * ByteWidth(shape.type()));
        reads_quantized |=
            IsQuantizedType(shape.type()) && shape.element_count() * kMostElementsInWord >= count;
      } else if (const double each = WorkPerElement(*step.instruction); each > 0) {
        work += step.count * each;
        ++repeated;
      }
    }
    if (repeated > kMaxRepeatedInstructions) return false;
    // Weights are quantised to save memory, which storing their wide form would spend again.
    const auto reads_once = [&](const Site& site) { return site.evaluations <= count; };
    if (reads_quantized && work <= kMaxRepeatedInstructions &&
        IsMuchNarrower(bytes_read, instruction.shape().byte_size()) &&
        std::ranges::all_of(at(instruction).sites, reads_once)) {
      return true;
    }
    const auto seconds = [&](double bytes, double instructions) {
      return bytes / hardware_.memory_rate + ArithmeticSeconds(instructions, hardware_);
    };
    // The write is not counted: the kernel that stores a value usually merges with one that reads
    // it, and that saves as many bytes.
    double storing = hardware_.launch_seconds + seconds(bytes_read, count * work);
    double recomputing = 0;
    for (const Site& site : at(instruction).sites) {
      const double share = std::min(1.0, site.evaluations / count);
      storing += seconds(share * instruction.shape().byte_size(), site.evaluations * kLoadWork);
      recomputing += seconds(share * bytes_read, site.evaluations * work);
    }
    return recomputing <= storing;
  }

  Cone ConeOf(const Instruction& instruction) {
    Cone cone = {{&instruction, 0, false, 1}};
    for (int64_t i = 0; i < instruction.operand_count(); ++i) {
      const Instruction* operand = instruction.operand(i);
      const size_t first = cone.size();
      if (const Value& value = at(*operand); value.inlined) {
        cone.insert(cone.end(), value.cone.begin(), value.cone.end());
      } else {
        cone.push_back({operand, 0, true, 1});
      }
      if (PreservesPositions(instruction, i)) continue;
      const double reads = ReadsPerElement(instruction, i);
      for (Evaluation& step : absl::MakeSpan(cone).subspan(first)) {
        if (ElementCount(*step.instruction) > 1) step.path = Extend(step.path, instruction, i);
        step.count *= reads;
      }
    }
    std::ranges::sort(cone, {}, &Evaluation::key);
    cone.erase(std::ranges::unique(cone, {}, &Evaluation::key).begin(), cone.end());
    return cone;
  }

  // Stores the largest operands until the rest fits a kernel.
  Cone BoundedCone(const Instruction& instruction) {
    const auto cone_size = [&](const Instruction* operand) { return at(*operand).cone.size(); };
    Cone cone = ConeOf(instruction);
    while (IsOversized(cone, /*share=*/1)) {
      const Instruction* largest = std::ranges::max(instruction.operands(), {}, cone_size);
      if (cone_size(largest) <= 1 || largest->shape().is_tuple()) break;
      Store(*largest);
      cone = ConeOf(instruction);
    }
    return cone;
  }

  // A kernel that updates an array in place must not also compute from other parts of it.
  void ProtectTarget(const Instruction& update) {
    Store(*update.operand(0));
    KernelBody body = {.inputs = {update.operand(0)}, .outputs = {&update}};
    std::vector<const Instruction*> pending = {&update};
    absl::flat_hash_set<const Instruction*> listed;
    while (!pending.empty()) {
      const Instruction* next = pending.back();
      const auto missing = std::ranges::find_if(next->operands(), [&](const Instruction* operand) {
        return at(*operand).inlined && listed.insert(operand).second;
      });
      if (missing != next->operands().end()) {
        pending.push_back(*missing);
      } else {
        body.members.push_back(next);
        pending.pop_back();
      }
    }
    if (AnalyzeKernel(body)) return;
    for (const Instruction* operand : update.operands()) {
      if (!operand->Is(Opcode::kConstant)) Store(*operand);
    }
  }

  // Makes the users of `instruction` read it from memory.
  void Store(const Instruction& instruction) {
    Value& value = at(instruction);
    value.inlined = false;
    value.cone = Cone();
    for (const Instruction* next = &instruction; !at(*next).stored; next = next->operand(0)) {
      at(*next).stored = true;
      if (!next->Is(Opcode::kReshape)) break;
    }
  }

  const FusionBoundaries& boundaries_;
  const Hardware& hardware_;
  absl::flat_hash_map<const Instruction*, Value> values_;
};

}  // namespace

MaterializationPlan PlanMaterialization(InstructionSpan post_order,
                                        const FusionBoundaries& boundaries,
                                        const Hardware& hardware) {
  return Planner(boundaries, hardware).Run(post_order);
}

}  // namespace ferry
