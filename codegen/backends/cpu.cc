// Object code for the CPU that the compiler runs on.
#include "ferry/codegen/backends/cpu.h"

#include "ferry/codegen/backends/llvm_support.h"
#include "ferry/codegen/mlir/hooks.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

namespace ferry {
namespace {

Machine DescribeHost() {
  std::vector<std::string> features;
  for (const auto& [feature, present] : llvm::sys::getHostCPUFeatures()) {
    features.push_back((present ? "+" : "-") + feature.str());
  }
  llvm::sort(features);
  return {llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(),
          llvm::join(features, ",")};
}

// Replaces a kernel by an internal function that also takes the block's id.
llvm::Function& TakeBody(llvm::Function& kernel) {
  llvm::SmallVector<llvm::Type*> parameters(kernel.getFunctionType()->params());
  parameters.push_back(llvm::Type::getInt64Ty(kernel.getContext()));
  llvm::Function* body = llvm::Function::Create(
      llvm::FunctionType::get(kernel.getReturnType(), parameters, /*isVarArg=*/false),
      llvm::GlobalValue::InternalLinkage, kernel.getName() + "_body", kernel.getParent());
  body->setAttributes(kernel.getAttributes());
  body->splice(body->end(), &kernel);
  for (auto [from, to] : llvm::zip(kernel.args(), body->args())) from.replaceAllUsesWith(&to);
  kernel.eraseFromParent();
  return *body;
}

// Calls `body` for each block of the range. It stays a function so that its pointers stay noalias.
void EmitBlockLoop(llvm::Function& entry, llvm::Function& body) {
  llvm::BasicBlock* start = &entry.getEntryBlock();
  auto* loop = llvm::BasicBlock::Create(entry.getContext(), "", &entry);
  auto* done = llvm::BasicBlock::Create(entry.getContext(), "", &entry);
  llvm::Value* begin = entry.getArg(1);
  llvm::Value* end = entry.getArg(2);

  llvm::IRBuilder<> builder(start);
  auto arguments = LoadArguments(builder, entry.getArg(0), body.arg_size() - 1);
  builder.CreateCondBr(builder.CreateICmpSLT(begin, end), loop, done);

  builder.SetInsertPoint(loop);
  llvm::PHINode* block = builder.CreatePHI(builder.getInt64Ty(), 2);
  arguments.push_back(block);
  builder.CreateCall(&body, arguments);
  llvm::Value* next = builder.CreateAdd(block, builder.getInt64(1));
  block->addIncoming(begin, start);
  block->addIncoming(next, loop);
  builder.CreateCondBr(builder.CreateICmpSLT(next, end), loop, done);

  builder.SetInsertPoint(done);
  builder.CreateRetVoid();
}

class CpuBackend final : public HostBackend {
 public:
  absl::Status Adapt(llvm::Module& module, absl::Span<const KernelLaunch> kernels) const override {
    llvm::LLVMContext& context = module.getContext();
    for (const auto& [name, dimensions] : kernels) {
      llvm::Function& body = TakeBody(*module.getFunction(name));
      llvm::Argument* block = std::prev(body.arg_end());
      block->addAttr(llvm::Attribute::get(
          context, llvm::Attribute::Range,
          llvm::ConstantRange(llvm::APInt(64, 0), llvm::APInt(64, dimensions.blocks))));
      ReplaceHook(body, kBlockIdHook, [&](llvm::IRBuilder<>&, llvm::CallInst&) { return block; });
      EmitBlockLoop(AddEntryPoint(module, name), body);
    }
    return absl::OkStatus();
  }
};

}  // namespace

void HostBackend::RegisterWithLlvm() const {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
}

Machine HostBackend::machine() const {
  static const Machine kHost = DescribeHost();
  return kHost;
}

llvm::Function& AddEntryPoint(llvm::Module& module, llvm::StringRef name) {
  llvm::IRBuilder<> builder(module.getContext());
  auto* type = llvm::FunctionType::get(
      builder.getVoidTy(), {builder.getPtrTy(), builder.getInt64Ty(), builder.getInt64Ty()},
      /*isVarArg=*/false);
  auto* entry = llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage, name, module);
  llvm::BasicBlock::Create(module.getContext(), "", entry);
  return *entry;
}

llvm::SmallVector<llvm::Value*> LoadArguments(llvm::IRBuilder<>& builder, llvm::Value* arguments,
                                              size_t count) {
  llvm::Type* pointer = builder.getPtrTy();
  llvm::SmallVector<llvm::Value*> values;
  for (size_t i = 0; i < count; ++i) {
    llvm::Value* slot = builder.CreateConstGEP1_64(pointer, arguments, i);
    values.push_back(builder.CreateLoad(pointer, builder.CreateLoad(pointer, slot)));
  }
  return values;
}

std::unique_ptr<Backend> MakeCpuBackend() { return std::make_unique<CpuBackend>(); }

}  // namespace ferry
