#include "ferry/codegen/backends/jit.h"

#include "ferry/codegen/backends/llvm_support.h"
#include "ferry/codegen/backends/simt_runtime.h"
#include "ferry/support/status.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h"

namespace ferry {
namespace {

namespace orc = llvm::orc;

template <typename T>
absl::StatusOr<T> ToStatusOr(llvm::Expected<T> expected) {
  if (!expected) return ToStatus(expected.takeError());
  return std::move(*expected);
}

// The code stays mapped for as long as this lives.
class Jit {
 public:
  explicit Jit(std::unique_ptr<orc::ExecutorProcessControl> process)
      : session_(std::move(process)),
        linker_(session_),
        library_(session_.createBareJITDylib("kernels")) {
    session_.setErrorReporter([this](llvm::Error error) {
      reported_.Update(ToStatus(std::move(error)));  // The default would print it.
    });
  }
  Jit(const Jit&) = delete;
  Jit& operator=(const Jit&) = delete;
  ~Jit() { llvm::consumeError(session_.endSession()); }

  absl::Status AddRuntime() {
    // By name, since an embedder may have loaded Ferry and these outside the global scope.
    for (const char* file : {"libm.so.6", "libgcc_s.so.1"}) {
      FERRY_ASSIGN_OR_RETURN(auto generator,
                             ToStatusOr(orc::DynamicLibrarySearchGenerator::Load(file, '\0')));
      library_.addGenerator(std::move(generator));
    }
    orc::SymbolMap symbols;
    const auto define = [&](std::string_view name, auto* address) {
      symbols[session_.intern(name)] =
          orc::ExecutorSymbolDef::fromPtr(address, llvm::JITSymbolFlags::Exported);
    };
    for (const auto& [name, address] : SimtRuntimeSymbols()) define(name, address);
    // For CPUs that cannot convert f16. A libgcc_s from before GCC 12 has none of them.
    define("__extendhfsf2", +[](_Float16 x) { return static_cast<float>(x); });
    define("__extendhfdf2", +[](_Float16 x) { return static_cast<double>(x); });
    define("__truncsfhf2", +[](float x) { return static_cast<_Float16>(x); });
    define("__truncdfhf2", +[](double x) { return static_cast<_Float16>(x); });
    return ToStatus(library_.define(orc::absoluteSymbols(std::move(symbols))));
  }

  absl::Status Load(KernelImage& image) {
    FERRY_RETURN_IF_ERROR(
        ToStatus(linker_.add(library_, llvm::MemoryBuffer::getMemBufferCopy(image.code))));
    for (const std::string& name : image.names) {
      const auto symbol = ToStatusOr(session_.lookup({&library_}, name));
      FERRY_RETURN_IF_ERROR(reported_);
      FERRY_RETURN_IF_ERROR(symbol.status());
      image.functions.push_back(symbol->getAddress().toPtr<CpuKernelFunction>());
    }
    return absl::OkStatus();
  }

 private:
  absl::Status reported_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer linker_;
  orc::JITDylib& library_;
};

}  // namespace

absl::Status LoadCpuImages(absl::Span<KernelImage> images) {
  FERRY_ASSIGN_OR_RETURN(auto process,
                         ToStatusOr(orc::SelfExecutorProcessControl::Create(
                             nullptr, std::make_unique<orc::InPlaceTaskDispatcher>())));
  const auto jit = std::make_shared<Jit>(std::move(process));
  FERRY_RETURN_IF_ERROR(jit->AddRuntime());
  for (KernelImage& image : images) {
    FERRY_RETURN_IF_ERROR(jit->Load(image));
    image.owner = jit;
  }
  return absl::OkStatus();
}

}  // namespace ferry
