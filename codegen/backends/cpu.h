// What the two back ends that run on this CPU share.
#pragma once

#include "ferry/codegen/backends/backend.h"
#include "llvm/IR/IRBuilder.h"

namespace ferry {

class HostBackend : public Backend {
 public:
  KernelImage::Format format() const final { return KernelImage::Format::kCpuFunctions; }
  Machine machine() const final;
  void RegisterWithLlvm() const final;
};

// Adds a CpuKernelFunction with one empty block.
llvm::Function& AddEntryPoint(llvm::Module& module, llvm::StringRef name);

// The pointers that a CpuKernelFunction's `arguments` lead to.
llvm::SmallVector<llvm::Value*> LoadArguments(llvm::IRBuilder<>& builder, llvm::Value* arguments,
                                              size_t count);

}  // namespace ferry
