#include "ferry/codegen/backends/pipeline.h"

#include <mutex>

#include "ferry/codegen/backends/cpu_loop.h"
#include "ferry/codegen/backends/llvm_support.h"
#include "ferry/codegen/mlir/lowering.h"
#include "ferry/support/math.h"
#include "ferry/support/out_of_memory.h"
#include "ferry/support/physical_memory.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

namespace ferry {
namespace {

// The emitters have vectorised and unrolled already, so LLVM only tidies up. The inliner is for
// the GPUs' math libraries, and the coroutine passes are for the simt platform.
constexpr llvm::StringLiteral kPasses =
    "always-inline,coro-early,"
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm,loop-rotate),early-cse<memssa>,simplifycfg,adce),"
    "cgscc(coro-split),coro-cleanup,globaldce";

// LLVM's own handler would print an error and end the process.
class ErrorCollector final : public llvm::DiagnosticHandler {
 public:
  explicit ErrorCollector(absl::Status& status) : status_(status) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo& diagnostic) override {
    if (diagnostic.getSeverity() != llvm::DS_Error) return true;
    std::string message = "LLVM cannot compile a kernel: ";
    llvm::raw_string_ostream stream(message);
    llvm::DiagnosticPrinterRawOStream printer(stream);
    diagnostic.print(printer);
    status_.Update(absl::InternalError(message));
    return true;
  }

 private:
  absl::Status& status_;
};

absl::StatusOr<std::unique_ptr<llvm::TargetMachine>> MakeTargetMachine(const Backend& backend) {
  static std::mutex registry_mutex;
  const std::scoped_lock lock(registry_mutex);
  backend.RegisterWithLlvm();
  const Machine machine = backend.machine();
  const llvm::Triple triple(machine.triple);
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) return absl::UnimplementedError(error);
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, machine.processor, machine.features, llvm::TargetOptions(), llvm::Reloc::PIC_));
}

absl::Status Optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);
  llvm::ModulePassManager passes;
  FERRY_RETURN_IF_ERROR(ToStatus(builder.parsePassPipeline(passes, kPasses)));
  passes.run(module, modules);
  return absl::OkStatus();
}

absl::StatusOr<std::string> EmitCode(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::SmallString<0> code;
  {
    llvm::raw_svector_ostream stream(code);
    llvm::legacy::PassManager passes;
    const auto type = module.getTargetTriple().isNVPTX() ? llvm::CodeGenFileType::AssemblyFile
                                                         : llvm::CodeGenFileType::ObjectFile;
    if (machine.addPassesToEmitFile(passes, stream, nullptr, type)) {
      return absl::InternalError(Cat("LLVM emits no code for ", module.getTargetTriple().str()));
    }
    passes.run(module);
  }
  return std::string(code);
}

absl::StatusOr<std::string> Compile(const Backend& backend, KernelBuilder& b,
                                    absl::Span<const int64_t> kernels, Stage stage,
                                    absl::FunctionRef<absl::Status(llvm::Module&)> adapt) {
  int64_t operations = 0;
  for (const int64_t kernel : kernels) operations += b.kernels()[kernel].operation_count;
  FERRY_RETURN_IF_ERROR(CheckRoomForLlvm(operations));
  FERRY_ASSIGN_OR_RETURN(const auto machine, MakeTargetMachine(backend));
  absl::Status diagnosed;
  llvm::LLVMContext context;
  context.setDiagnosticHandler(std::make_unique<ErrorCollector>(diagnosed));
  context.setDiscardValueNames(true);
  FERRY_ASSIGN_OR_RETURN(const auto module, LowerToLlvm(b, kernels, context));
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());

  FERRY_RETURN_IF_ERROR(adapt(*module));
  for (llvm::Function& function : *module) function.setDoesNotThrow();
  FERRY_RETURN_IF_ERROR(Optimize(*module, *machine));

  if (stage == Stage::kOptimizedLlvm) {
    std::string text;
    llvm::raw_string_ostream(text) << *module;
    return text;
  }
  FERRY_ASSIGN_OR_RETURN(std::string code, EmitCode(*module, *machine));
  FERRY_RETURN_IF_ERROR(diagnosed);
  return backend.Link(std::move(code));
}

}  // namespace

absl::Status CheckRoomForLlvm(int64_t operations) {
  constexpr int64_t kBytesPerOperation = 4 * kKiB;
  return HasAddressSpaceFor(32 * kMiB + operations * kBytesPerOperation) ? absl::OkStatus()
                                                                         : OutOfProcessMemory();
}

std::unique_ptr<Backend> MakeBackend(const Target& target) {
  switch (target.kind) {
    case Target::Kind::kCpu:
      return MakeCpuBackend();
    case Target::Kind::kNvidia:
      return MakeNvptxBackend(target);
    case Target::Kind::kAmd:
      return MakeAmdgpuBackend(target);
    case Target::Kind::kSimt:
      return MakeSimtBackend(target);
  }
  return nullptr;
}

absl::StatusOr<std::string> CompileKernels(const Backend& backend, KernelBuilder& b,
                                           absl::Span<const int64_t> kernels, Stage stage) {
  std::vector<KernelLaunch> launches;
  for (const int64_t kernel : kernels) launches.push_back(b.kernels()[kernel].launch);
  return Compile(backend, b, kernels, stage,
                 [&](llvm::Module& module) { return backend.Adapt(module, launches); });
}

absl::StatusOr<std::string> CompileLoop(const Backend& backend, KernelBuilder& b,
                                        const WholeLoop& loop, Stage stage) {
  std::vector<int64_t> kernels;
  for (int64_t i = 0; i < std::ssize(b.kernels()); ++i) {
    if (std::ranges::count(loop.callees, b.kernels()[i].launch.kernel) > 0) kernels.push_back(i);
  }
  return Compile(backend, b, kernels, stage, [&](llvm::Module& module) {
    AddLoopKernel(module, loop);
    return absl::OkStatus();
  });
}

}  // namespace ferry
