// GPU kernels as CPU code. Each thread of a block is a call, and a coroutine if it ever waits.
#include "ferry/codegen/backends/cpu.h"
#include "ferry/codegen/backends/llvm_support.h"
#include "ferry/codegen/backends/simt_runtime.h"
#include "ferry/codegen/kernel_compiler.h"
#include "ferry/codegen/mlir/hooks.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"
#include "llvm/IR/InstIterator.h"

namespace ferry {
namespace {

namespace intrinsics = llvm::Intrinsic;
using Builder = llvm::IRBuilder<>;

// What every GPU of the targets allows.
constexpr int64_t kMaxThreads = 1024;
constexpr int64_t kMaxSharedBytes = 48 * kKiB;

llvm::Value* CallRuntime(Builder& builder, std::string_view name, llvm::Type* result,
                         llvm::ArrayRef<llvm::Value*> arguments) {
  llvm::SmallVector<llvm::Type*> types;
  for (const llvm::Value* argument : arguments) types.push_back(argument->getType());
  llvm::Module& module = *builder.GetInsertBlock()->getModule();
  return builder.CreateCall(
      module.getOrInsertFunction(name, llvm::FunctionType::get(result, types, /*isVarArg=*/false)),
      arguments);
}

// A GPU faults on an access that is less aligned than it claims, where a CPU mostly does not.
void CheckVectorAlignment(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    llvm::Value* address = llvm::getLoadStorePointerOperand(&instruction);
    if (address == nullptr || !llvm::getLoadStoreType(&instruction)->isVectorTy()) continue;
    Builder builder(&instruction);
    CallRuntime(builder, kSimtCheckAlignment, builder.getVoidTy(),
                {address, builder.getInt64(llvm::getLoadStoreAlignment(&instruction).value())});
  }
}

void ReplaceApproximations(llvm::Function& function) {
  ReplaceHook(function, kApproximateDivideHook, [](Builder& builder, llvm::CallInst& call) {
    return builder.CreateFDiv(call.getArgOperand(0), call.getArgOperand(1));
  });
  ReplaceHook(function, kApproximateRsqrtHook, [](Builder& builder, llvm::CallInst& call) {
    return builder.CreateFDiv(
        llvm::ConstantFP::get(call.getType(), 1),
        builder.CreateUnaryIntrinsic(intrinsics::sqrt, call.getArgOperand(0)));
  });
  ReplaceHook(function, kApproximateExp2Hook, [](Builder& builder, llvm::CallInst& call) {
    return builder.CreateUnaryIntrinsic(intrinsics::exp2, call.getArgOperand(0));
  });
  ReplaceHook(function, kApproximateTanhHook, [](Builder& builder, llvm::CallInst& call) {
    return builder.CreateUnaryIntrinsic(intrinsics::tanh, call.getArgOperand(0));
  });
}

// Turns a kernel into the runtime's ThreadFunction.
class ThreadRewriter {
 public:
  explicit ThreadRewriter(llvm::Function& kernel) {
    Builder builder(kernel.getContext());
    llvm::Type* pointer = builder.getPtrTy();
    auto* type = llvm::FunctionType::get(
        builder.getVoidTy(),
        {pointer, pointer, builder.getInt64Ty(), builder.getInt64Ty(), pointer},
        /*isVarArg=*/false);
    function_ = llvm::Function::Create(type, llvm::GlobalValue::InternalLinkage,
                                       kernel.getName() + "_thread", kernel.getParent());
    function_->splice(function_->end(), &kernel);
    builder.SetInsertPoint(function_->getEntryBlock().begin());
    const auto arguments = LoadArguments(builder, function_->getArg(0), kernel.arg_size());
    for (auto [from, to] : llvm::zip(kernel.args(), arguments)) from.replaceAllUsesWith(to);
    kernel.eraseFromParent();

    CheckVectorAlignment(*function_);
    ReplaceApproximations(*function_);
    ReplaceIdsAndSharedMemory();
    ReplaceWaits();
  }

  llvm::Function* function() const { return function_; }
  int64_t shared_bytes() const { return shared_bytes_; }

 private:
  llvm::Value* self() const { return function_->getArg(1); }
  llvm::Value* block() const { return function_->getArg(2); }
  llvm::Value* thread() const { return function_->getArg(3); }
  llvm::Value* shared_memory() const { return function_->getArg(4); }

  void ReplaceIdsAndSharedMemory() {
    ReplaceHook(*function_, kBlockIdHook, [&](Builder&, llvm::CallInst&) { return block(); });
    ReplaceHook(*function_, kThreadIdHook, [&](Builder&, llvm::CallInst&) { return thread(); });
    ReplaceHook(*function_, kSharedMemoryHook, [&](Builder& builder, llvm::CallInst& call) {
      const int64_t bytes = llvm::cast<llvm::ConstantInt>(call.getArgOperand(0))->getSExtValue();
      const int64_t offset =
          std::exchange(shared_bytes_, shared_bytes_ + RoundUp(bytes, kKernelAlignment));
      return builder.CreatePtrAdd(shared_memory(), builder.getInt64(offset));
    });
  }

  void ReplaceWaits() {
    ReplaceHook(*function_, kBarrierHook, [&](Builder& builder, llvm::CallInst&) {
      CallRuntime(builder, kSimtReachBarrier, builder.getVoidTy(),
                  {self(), builder.getInt32(sites_++)});
      Suspend(builder);
      return nullptr;
    });
    ReplaceHook(*function_, kShuffleXorHook, [&](Builder& builder, llvm::CallInst& call) {
      llvm::Value* own = builder.CreateTrunc(thread(), builder.getInt32Ty());
      llvm::Value* source = builder.CreateXor(own, call.getArgOperand(1));
      CallRuntime(builder, kSimtReachShuffle, builder.getVoidTy(),
                  {self(), builder.getInt32(sites_++), call.getArgOperand(0), source});
      Suspend(builder);
      return CallRuntime(builder, kSimtShuffleResult, builder.getInt32Ty(), {self()});
    });
  }

  // Leaves `builder` where the thread resumes.
  void Suspend(Builder& builder) {
    if (exit_ == nullptr) BecomeCoroutine();
    llvm::BasicBlock* before = builder.GetInsertBlock();
    llvm::BasicBlock* after = before->splitBasicBlock(builder.GetInsertPoint());
    before->getTerminator()->eraseFromParent();
    builder.SetInsertPoint(before);
    llvm::Value* outcome = builder.CreateIntrinsic(
        intrinsics::coro_suspend,
        {llvm::ConstantTokenNone::get(builder.getContext()), /*final=*/builder.getFalse()});
    builder.CreateSwitch(outcome, exit_)->addCase(builder.getInt8(0), after);
    builder.SetInsertPoint(after->begin());
  }

  // The runtime owns the frame, so there is nothing to clean up.
  void BecomeCoroutine() {
    function_->setPresplitCoroutine();
    Builder builder(&function_->getEntryBlock(), function_->getEntryBlock().begin());
    llvm::Value* null = llvm::ConstantPointerNull::get(builder.getPtrTy());
    llvm::Value* id = builder.CreateIntrinsic(
        intrinsics::coro_id, {builder.getInt32(kKernelAlignment), null, null, null});
    llvm::Value* size = builder.CreateIntrinsic(builder.getInt64Ty(), intrinsics::coro_size, {});
    llvm::Value* align = builder.CreateIntrinsic(builder.getInt64Ty(), intrinsics::coro_align, {});
    llvm::Value* frame =
        CallRuntime(builder, kSimtAllocateFrame, builder.getPtrTy(), {self(), size, align});
    llvm::Value* handle = builder.CreateIntrinsic(intrinsics::coro_begin, {id, frame});

    auto* exit = llvm::BasicBlock::Create(builder.getContext());
    for (llvm::BasicBlock& block : *function_) {
      if (!llvm::isa<llvm::ReturnInst>(block.getTerminator())) continue;
      block.getTerminator()->eraseFromParent();
      llvm::BranchInst::Create(exit, &block);
    }
    exit->insertInto(function_);
    builder.SetInsertPoint(exit);
    builder.CreateIntrinsic(
        intrinsics::coro_end,
        {handle, /*unwind=*/builder.getFalse(), llvm::ConstantTokenNone::get(exit->getContext())});
    builder.CreateRetVoid();
    exit_ = exit;
  }

  llvm::Function* function_ = nullptr;
  llvm::BasicBlock* exit_ = nullptr;
  int64_t shared_bytes_ = 0;
  int32_t sites_ = 0;
};

class SimtBackend final : public HostBackend {
 public:
  explicit SimtBackend(int warp_size) : warp_size_(warp_size) {}

  absl::Status Adapt(llvm::Module& module, absl::Span<const KernelLaunch> kernels) const override {
    for (const auto& [name, dimensions] : kernels) {
      const ThreadRewriter thread(*module.getFunction(name));
      if (dimensions.threads > kMaxThreads || thread.shared_bytes() > kMaxSharedBytes) {
        return absl::InternalError(Cat("no GPU would launch ", name, ", with ", dimensions.threads,
                                       " threads and ", thread.shared_bytes(), " shared bytes"));
      }
      llvm::Function& entry = AddEntryPoint(module, name);
      Builder builder(&entry.getEntryBlock());
      CallRuntime(builder, kSimtRun, builder.getVoidTy(),
                  {thread.function(), entry.getArg(0), entry.getArg(1), entry.getArg(2),
                   builder.getInt64(dimensions.threads), builder.getInt64(warp_size_),
                   builder.getInt64(thread.shared_bytes())});
      builder.CreateRetVoid();
    }
    return absl::OkStatus();
  }

 private:
  int warp_size_;
};

}  // namespace

std::unique_ptr<Backend> MakeSimtBackend(const Target& target) {
  return std::make_unique<SimtBackend>(target.warp_size);
}

}  // namespace ferry
