#include "ferry/codegen/kernel_compiler.h"

#include "absl/container/flat_hash_map.h"
#include "ferry/codegen/backends/images.h"
#include "ferry/codegen/backends/pipeline.h"
#include "ferry/codegen/emitters/emit.h"
#include "ferry/codegen/kernel_cache.h"
#include "ferry/codegen/mlir/lowering.h"
#include "ferry/ir/printer.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {

struct KernelCompiler::State {
  State(const Target& target, std::string cache_folder)
      : builder(target), backend(MakeBackend(target)), cache_folder(std::move(cache_folder)) {}

  absl::StatusOr<std::string> EmitAll(Stage stage) {
    return CompileKernels(*backend, builder, Sequence(std::ssize(builder.kernels())), stage);
  }

  std::string CacheKey() const {
    const Target& target = builder.target();
    const Machine machine = backend->machine();
    return Cat(target.name, " ", target.core_count, " ", machine.processor, " ", machine.features,
               "\n", emitted);
  }

  absl::StatusOr<std::vector<KernelImage>> CompileOrRecall() {
    if (cache_folder.empty() || builder.kernels().empty())
      return CompileImages(*backend, builder, loops);
    const KernelCacheEntry entry(cache_folder, CacheKey());
    if (auto recalled = entry.Read()) {
      cache_hit = true;
      return *std::move(recalled);
    }
    FERRY_ASSIGN_OR_RETURN(std::vector<KernelImage> images,
                           CompileImages(*backend, builder, loops));
    cache_status = entry.Write(images);
    return images;
  }

  KernelBuilder builder;
  std::unique_ptr<Backend> backend;
  absl::flat_hash_map<std::string, KernelPlan> plans;
  std::vector<WholeLoop> loops;
  std::string emitted;  // The keys of `plans`, in order, with their kernels' names.
  std::string cache_folder;
  bool cache_hit = false;
  absl::Status cache_status;
};

KernelCompiler::KernelCompiler(const Target& target, std::string cache_folder)
    : state_(std::make_unique<State>(target, std::move(cache_folder))) {}

KernelCompiler::KernelCompiler() = default;
KernelCompiler::~KernelCompiler() = default;

std::unique_ptr<KernelCompiler> KernelCompiler::Dry() {
  return std::unique_ptr<KernelCompiler>(new KernelCompiler());
}

absl::StatusOr<KernelPlan> KernelCompiler::Add(const Instruction& step,
                                               absl::Span<const SharedBuffer> shared) {
  if (state_ == nullptr) return KernelPlan{};
  std::string key = Fingerprint(step);
  for (const auto [output, operand] : shared) Append(key, " ", output, "=", operand);
  if (const auto known = state_->plans.find(key); known != state_->plans.end())
    return known->second;

  FERRY_RETURN_IF_ERROR(CheckRoomForLlvm(0));
  FERRY_ASSIGN_OR_RETURN(KernelPlan plan, EmitStep(state_->builder, step, shared));
  FERRY_RETURN_IF_ERROR(state_->builder.status());
  Append(state_->emitted, key, "\n");
  for (const KernelLaunch& launch : plan.launches) Append(state_->emitted, launch.kernel, "\n");
  state_->plans.emplace(std::move(key), plan);
  return plan;
}

std::optional<LoopKernel> KernelCompiler::AddLoop(const WhileThunk& loop) {
  // Beyond this many operations the calls hardly show, and the second compilation would.
  constexpr int64_t kMostOperations = 4000;
  if (state_ == nullptr || state_->builder.target().kind != Target::Kind::kCpu) return std::nullopt;
  std::optional<WholeLoop> whole = WholeLoop::Of(loop);
  if (!whole) return std::nullopt;
  int64_t operations = 0;
  for (const BuiltKernel& it : state_->builder.kernels()) {
    operations += it.operation_count * std::ranges::count(whole->callees, it.launch.kernel);
  }
  if (operations > kMostOperations) return std::nullopt;
  whole->kernel.name = Cat("ferry_whole_", loop.number());
  Append(state_->emitted, whole->key);
  return state_->loops.emplace_back(*std::move(whole)).kernel;
}

int64_t KernelCompiler::ScratchBytes(const Instruction& step, const Target& target) {
  return StepScratchBytes(step, target);
}

absl::StatusOr<std::vector<KernelImage>> KernelCompiler::Compile() {
  FERRY_ASSIGN_OR_RETURN(std::vector<KernelImage> images, state_->CompileOrRecall());
  FERRY_RETURN_IF_ERROR(CheckRoomForLlvm(0));
  return FinishImages(*state_->backend, std::move(images));
}

bool KernelCompiler::cache_hit() const { return state_->cache_hit; }
const absl::Status& KernelCompiler::cache_status() const { return state_->cache_status; }

absl::StatusOr<std::string> KernelCompiler::EmitMlir() { return PrintMlir(state_->builder); }

absl::StatusOr<std::string> KernelCompiler::EmitLlvm() {
  return state_->EmitAll(Stage::kOptimizedLlvm);
}

absl::StatusOr<std::string> KernelCompiler::EmitBinary() {
  return state_->EmitAll(Stage::kMachineCode);
}

}  // namespace ferry
