// Edits of LLVM IR that the back ends share.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/kernel.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace ferry {

absl::Status ToStatus(llvm::Error error);

// Replaces each call of `hook` in `function` by what `replace` emits just before it, which is null
// if the hook returns nothing.
void ReplaceHook(llvm::Function& function, std::string_view hook,
                 llvm::function_ref<llvm::Value*(llvm::IRBuilder<>&, llvm::CallInst&)> replace);

// An id, as a hook returns it, from an intrinsic whose result is below `count`.
llvm::Value* ReadId(llvm::IRBuilder<>& builder, llvm::Intrinsic::ID intrinsic, int64_t count);

// Gives a GPU kernel its shared memory, and makes its atomics hold within `atomic_scope`.
void AdaptGpuMemory(llvm::Function& kernel, llvm::StringRef atomic_scope);

// The name of a function with this prefix that the module calls but lacks, or "".
std::string FindUndefined(const llvm::Module& module, llvm::StringRef prefix);

// Links in, as internal symbols, what `module` needs from a bitcode file.
absl::Status LinkBitcode(llvm::Module& module, const std::string& path);

}  // namespace ferry
