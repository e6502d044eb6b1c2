#include "ferry/codegen/backends/llvm_support.h"

#include "ferry/codegen/kernel_compiler.h"
#include "ferry/codegen/mlir/hooks.h"
#include "ferry/support/strings.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/IR/ConstantRange.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"

namespace ferry {

absl::Status ToStatus(llvm::Error error) {
  return error ? absl::InternalError(llvm::toString(std::move(error))) : absl::OkStatus();
}

void ReplaceHook(llvm::Function& function, std::string_view hook,
                 llvm::function_ref<llvm::Value*(llvm::IRBuilder<>&, llvm::CallInst&)> replace) {
  const llvm::Function* callee = function.getParent()->getFunction(hook);
  if (callee == nullptr) return;
  llvm::SmallVector<llvm::CallInst*> calls;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    if (call != nullptr && call->getCalledFunction() == callee) calls.push_back(call);
  }
  for (llvm::CallInst* call : calls) {
    llvm::IRBuilder<> builder(call);
    if (llvm::Value* result = replace(builder, *call)) call->replaceAllUsesWith(result);
    call->eraseFromParent();
  }
}

llvm::Value* ReadId(llvm::IRBuilder<>& builder, llvm::Intrinsic::ID intrinsic, int64_t count) {
  llvm::CallInst* id = builder.CreateIntrinsic(intrinsic, {});
  id->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, count)});
  return builder.CreateZExt(id, builder.getInt64Ty());
}

void AdaptGpuMemory(llvm::Function& kernel, llvm::StringRef atomic_scope) {
  constexpr unsigned kSharedAddressSpace = 3;
  ReplaceHook(kernel, kSharedMemoryHook, [&](llvm::IRBuilder<>& builder, llvm::CallInst& call) {
    const uint64_t bytes = llvm::cast<llvm::ConstantInt>(call.getArgOperand(0))->getZExtValue();
    llvm::Type* type = llvm::ArrayType::get(builder.getInt8Ty(), bytes);
    auto* memory = new llvm::GlobalVariable(
        *kernel.getParent(), type, /*isConstant=*/false, llvm::GlobalValue::InternalLinkage,
        llvm::PoisonValue::get(type), kernel.getName() + "_shared", nullptr,
        llvm::GlobalValue::NotThreadLocal, kSharedAddressSpace);
    memory->setAlignment(llvm::Align(kKernelAlignment));
    return builder.CreateAddrSpaceCast(memory, builder.getPtrTy());
  });
  const llvm::SyncScope::ID scope = kernel.getContext().getOrInsertSyncScopeID(atomic_scope);
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    if (instruction.isAtomic()) llvm::setAtomicSyncScopeID(&instruction, scope);
  }
}

std::string FindUndefined(const llvm::Module& module, llvm::StringRef prefix) {
  for (const llvm::Function& function : module) {
    if (function.isDeclaration() && function.getName().starts_with(prefix)) {
      return function.getName().str();
    }
  }
  return "";
}

absl::Status LinkBitcode(llvm::Module& module, const std::string& path) {
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(path, error, module.getContext());
  if (library == nullptr) {
    return absl::FailedPreconditionError(Cat("cannot read ", path, ": ", error.getMessage().str()));
  }
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  const auto internalize = [](llvm::Module& linked, const llvm::StringSet<>& names) {
    for (const llvm::StringRef name : names.keys()) {
      llvm::GlobalValue* symbol = linked.getNamedValue(name);
      if (!symbol->isDeclaration()) symbol->setLinkage(llvm::GlobalValue::InternalLinkage);
    }
  };
  if (llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded,
                                internalize)) {
    return absl::FailedPreconditionError(Cat("cannot link ", path));
  }
  return absl::OkStatus();
}

}  // namespace ferry
