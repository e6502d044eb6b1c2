// Code objects for AMD's GPUs.
#include <filesystem>

#include "ferry/codegen/backends/backend.h"
#include "ferry/codegen/backends/llvm_support.h"
#include "ferry/codegen/backends/toolchain.h"
#include "ferry/codegen/mlir/hooks.h"
#include "ferry/support/files.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/TargetParser.h"

namespace ferry {
namespace {

namespace intrinsics = llvm::Intrinsic;

// Every ROCm release since 4.1 loads this version.
constexpr int kCodeObjectVersion = 400;

void ReplaceGpuOperations(llvm::Function& kernel, LaunchDimensions dimensions, int wave_size) {
  ReplaceHook(kernel, kBlockIdHook, [&](llvm::IRBuilder<>& builder, llvm::CallInst&) {
    return ReadId(builder, intrinsics::amdgcn_workgroup_id_x, dimensions.blocks);
  });
  ReplaceHook(kernel, kThreadIdHook, [&](llvm::IRBuilder<>& builder, llvm::CallInst&) {
    return ReadId(builder, intrinsics::amdgcn_workitem_id_x, dimensions.threads);
  });
  ReplaceHook(kernel, kBarrierHook, [](llvm::IRBuilder<>& builder, llvm::CallInst&) {
    // The instruction by itself orders no memory.
    const llvm::SyncScope::ID block = builder.getContext().getOrInsertSyncScopeID("workgroup");
    builder.CreateFence(llvm::AtomicOrdering::Release, block);
    builder.CreateIntrinsic(intrinsics::amdgcn_s_barrier, {});
    builder.CreateFence(llvm::AtomicOrdering::Acquire, block);
    return nullptr;
  });
  ReplaceHook(kernel, kShuffleXorHook, [&](llvm::IRBuilder<>& builder, llvm::CallInst& call) {
    llvm::Value* lane = builder.CreateAnd(
        builder.CreateIntrinsic(intrinsics::amdgcn_workitem_id_x, {}), wave_size - 1);
    llvm::Value* source = builder.CreateXor(lane, call.getArgOperand(1));
    return builder.CreateIntrinsic(intrinsics::amdgcn_ds_bpermute,
                                   {builder.CreateShl(source, 2), call.getArgOperand(0)});
  });
}

absl::Status LinkDeviceLibraries(llvm::Module& module, std::string_view processor, int wave_size) {
  const std::string needed = FindUndefined(module, "__ocml_");
  if (needed.empty()) return absl::OkStatus();
  const absl::StatusOr<std::string> folder = FindRocmBitcodeFolder();
  if (!folder.ok()) {
    return absl::NotFoundError(Cat("a kernel needs ", needed, ", but ", folder.status().message()));
  }
  FERRY_RETURN_IF_ERROR(LinkBitcode(module, Cat(*folder, "/ocml.bc")));
  // Each of these sets one of the library's options. Newer releases have dropped some.
  for (const char* option :
       {"correctly_rounded_sqrt_on", "daz_opt_off", "finite_only_off", "unsafe_math_off",
        wave_size == 64 ? "wavefrontsize64_on" : "wavefrontsize64_off"}) {
    const std::string path = Cat(*folder, "/oclc_", option, ".bc");
    if (llvm::sys::fs::exists(path)) FERRY_RETURN_IF_ERROR(LinkBitcode(module, path));
  }
  // Likewise, but a release has no file for processors that came after it.
  if (llvm::GlobalVariable* version = module.getNamedGlobal("__oclc_ISA_version")) {
    const llvm::AMDGPU::IsaVersion isa = llvm::AMDGPU::getIsaVersion(processor);
    version->setInitializer(llvm::ConstantInt::get(
        version->getValueType(), 1000 * isa.Major + 100 * isa.Minor + isa.Stepping));
    version->setLinkage(llvm::GlobalValue::InternalLinkage);
  }
  for (llvm::Function& function : module) {
    if (!function.hasInternalLinkage()) continue;
    function.removeFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
  return absl::OkStatus();
}

class AmdgpuBackend final : public Backend {
 public:
  explicit AmdgpuBackend(const Target& target)
      : processor_(target.name), wave_size_(target.warp_size) {}

  KernelImage::Format format() const override { return KernelImage::Format::kAmdCodeObject; }

  void RegisterWithLlvm() const override {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
  }

  Machine machine() const override {
    return {"amdgcn-amd-amdhsa", processor_, Cat("+wavefrontsize", wave_size_)};
  }

  absl::Status Adapt(llvm::Module& module, absl::Span<const KernelLaunch> kernels) const override {
    module.addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", kCodeObjectVersion);
    for (const auto& [name, dimensions] : kernels) {
      llvm::Function& kernel = *module.getFunction(name);
      kernel.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
      kernel.addFnAttr("amdgpu-flat-work-group-size", Cat("1,", dimensions.threads));
      // Hidden arguments would have the runtime set up services that no kernel here uses.
      kernel.addFnAttr("amdgpu-no-implicitarg-ptr");
      ReplaceGpuOperations(kernel, dimensions, wave_size_);
      AdaptGpuMemory(kernel, "agent");
    }
    return LinkDeviceLibraries(module, processor_, wave_size_);
  }

  absl::StatusOr<std::string> Link(std::string object) const override {
    FERRY_ASSIGN_OR_RETURN(const std::string linker, FindAmdLinker());
    llvm::SmallString<128> folder;
    if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("ferry", folder)) {
      return absl::UnavailableError(Cat("cannot make a temporary folder: ", error.message()));
    }
    const llvm::scope_exit cleanup([&] {
      std::error_code ignored;
      std::filesystem::remove_all(folder.c_str(), ignored);
    });
    const std::string input = Cat(folder.c_str(), "/kernels.o");
    const std::string output = Cat(folder.c_str(), "/kernels.hsaco");
    const std::string log = Cat(folder.c_str(), "/log");
    FERRY_RETURN_IF_ERROR(WriteFile(input, object));
    std::string error;
    if (llvm::sys::ExecuteAndWait(linker,
                                  {linker, "-shared", "--no-undefined", input, "-o", output},
                                  std::nullopt, {llvm::StringRef(), log, log}, 0, 0, &error) != 0) {
      return absl::InternalError(Cat(linker, " failed: ", error, ReadFile(log).value_or("")));
    }
    return ReadFile(output);
  }

 private:
  std::string processor_;
  int wave_size_;
};

}  // namespace

std::unique_ptr<Backend> MakeAmdgpuBackend(const Target& target) {
  return std::make_unique<AmdgpuBackend>(target);
}

}  // namespace ferry
