// PTX for NVIDIA's GPUs.
#include "ferry/codegen/backends/backend.h"
#include "ferry/codegen/backends/llvm_support.h"
#include "ferry/codegen/backends/toolchain.h"
#include "ferry/codegen/mlir/hooks.h"
#include "ferry/support/strings.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/Support/TargetSelect.h"

namespace ferry {
namespace {

namespace intrinsics = llvm::Intrinsic;

void ReplaceGpuOperations(llvm::Function& kernel, LaunchDimensions dimensions) {
  ReplaceHook(kernel, kBlockIdHook, [&](llvm::IRBuilder<>& builder, llvm::CallInst&) {
    return ReadId(builder, intrinsics::nvvm_read_ptx_sreg_ctaid_x, dimensions.blocks);
  });
  ReplaceHook(kernel, kThreadIdHook, [&](llvm::IRBuilder<>& builder, llvm::CallInst&) {
    return ReadId(builder, intrinsics::nvvm_read_ptx_sreg_tid_x, dimensions.threads);
  });
  ReplaceHook(kernel, kBarrierHook, [](llvm::IRBuilder<>& builder, llvm::CallInst&) {
    builder.CreateIntrinsic(intrinsics::nvvm_barrier_cta_sync_aligned_all, {builder.getInt32(0)});
    return nullptr;
  });
  ReplaceHook(kernel, kShuffleXorHook, [](llvm::IRBuilder<>& builder, llvm::CallInst& call) {
    llvm::Value* all_lanes = builder.getInt32(UINT32_MAX);
    llvm::Value* last_lane = builder.getInt32(31);
    return builder.CreateIntrinsic(
        intrinsics::nvvm_shfl_sync_bfly_i32,
        {all_lanes, call.getArgOperand(0), call.getArgOperand(1), last_lane});
  });
}

void ReplaceApproximations(llvm::Function& kernel) {
  constexpr std::pair<std::string_view, intrinsics::ID> kInstructions[] = {
      {kApproximateDivideHook, intrinsics::nvvm_div_full},
      {kApproximateExp2Hook, intrinsics::nvvm_ex2_approx},
      {kApproximateRsqrtHook, intrinsics::nvvm_rsqrt_approx_f},
      {kApproximateTanhHook, intrinsics::tanh}};
  for (const auto& [hook, intrinsic] : kInstructions) {
    ReplaceHook(kernel, hook, [&](llvm::IRBuilder<>& builder, llvm::CallInst& call) {
      llvm::CallInst* result = builder.CreateIntrinsic(
          call.getType(), intrinsic, llvm::SmallVector<llvm::Value*>(call.args()));
      result->setHasApproxFunc(true);
      return result;
    });
  }
}

absl::Status LinkLibdevice(llvm::Module& module) {
  const std::string needed = FindUndefined(module, "__nv_");
  if (needed.empty()) return absl::OkStatus();
  const absl::StatusOr<std::string> path = FindLibdevice();
  if (path.ok()) return LinkBitcode(module, *path);
  return absl::NotFoundError(Cat("a kernel needs ", needed, ", but ", path.status().message()));
}

// No newer than the processor needs, since a driver refuses what it does not know.
const char* PtxVersionFor(std::string_view processor) {
  if (processor == "sm_100") return "+ptx86";
  if (processor == "sm_120") return "+ptx87";
  return processor == "sm_103" ? "+ptx88" : "+ptx80";
}

class NvptxBackend final : public Backend {
 public:
  explicit NvptxBackend(std::string processor) : processor_(std::move(processor)) {}

  KernelImage::Format format() const override { return KernelImage::Format::kPtx; }

  void RegisterWithLlvm() const override {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  }

  Machine machine() const override {
    return {"nvptx64-nvidia-cuda", processor_, PtxVersionFor(processor_)};
  }

  absl::Status Adapt(llvm::Module& module, absl::Span<const KernelLaunch> kernels) const override {
    for (const auto& [name, dimensions] : kernels) {
      llvm::Function& kernel = *module.getFunction(name);
      kernel.setCallingConv(llvm::CallingConv::PTX_Kernel);
      kernel.addFnAttr("nvvm.maxntid", Cat(dimensions.threads));
      ReplaceGpuOperations(kernel, dimensions);
      ReplaceApproximations(kernel);
      AdaptGpuMemory(kernel, "device");
    }
    return LinkLibdevice(module);
  }

 private:
  std::string processor_;
};

}  // namespace

std::unique_ptr<Backend> MakeNvptxBackend(const Target& target) {
  return std::make_unique<NvptxBackend>(target.name);
}

}  // namespace ferry
