// Builds a module in code, and has a pass of its own send square roots to a handler of its own.

#include <array>
#include <cmath>
#include <iostream>

#include "ferry/api/ferry.h"
#include "ferry/ir/builder.h"
#include "ferry/runtime/device/custom_call_registry.h"

namespace {

using ferry::Opcode;

void BuildModule(ferry::Module& module, const ferry::Shape& shape) {
  ferry::Builder b(module.AddComputation("main"));
  ferry::Instruction* x = b.Parameter(shape, "x");
  b.computation()->set_root(b.Binary(Opcode::kAdd, b.Unary(Opcode::kSqrt, x), x));
  module.SetEntry(b.computation());
}

absl::StatusOr<bool> CallOutForRoots(ferry::Module& module) {
  bool changed = false;
  for (ferry::Instruction* op : module.entry()->PostOrder()) {
    if (!op->Is(Opcode::kSqrt) || op->shape().type() != ferry::ElementType::kF32) continue;
    op->ReplaceAllUsesWith(ferry::Builder(op).Op(Opcode::kCustomCall, op->shape(), op->operands(),
                                                 ferry::CustomCallAttrs{"whole_root"}));
    changed = true;
  }
  return changed;
}

absl::Status WholeRoot(const ferry::CustomCall& call) {
  return call.stream.RunOnCpu([call] {
    for (int64_t i = 0; i < call.results[0].shape.element_count(); ++i) {
      call.results[0].data<float>()[i] = std::floor(std::sqrt(call.operands[0].data<float>()[i]));
    }
    return absl::OkStatus();
  });
}

absl::Status Run() {
  const ferry::Shape shape(ferry::ElementType::kF32, {3});
  ferry::Module module("roots");
  BuildModule(module, shape);

  FERRY_RETURN_IF_ERROR(ferry::RegisterCustomCall("whole_root", ferry::Platform::kHost, WholeRoot));
  FERRY_ASSIGN_OR_RETURN(auto executor, ferry::OpenExecutor(ferry::Platform::kHost));
  FERRY_ASSIGN_OR_RETURN(auto options, ferry::OptionsFor(executor->device()));
  ferry::Compiler compiler(options);
  FERRY_RETURN_IF_ERROR(compiler.pipeline().InsertAfter(
      "inline-calls", {"call-out-for-roots", "Sends square roots to a handler", CallOutForRoots}));
  FERRY_ASSIGN_OR_RETURN(auto executable, ferry::Compile(executor, module, compiler));

  alignas(16) std::array<float, 3> values = {2, 10, 30};
  const ferry::Buffer x = ferry::Buffer::Wrap(executor, shape, values.data());
  FERRY_ASSIGN_OR_RETURN(auto results, executable->Run({x}));
  FERRY_RETURN_IF_ERROR(results[0].ToBytes(values.data()));
  std::cout << values[0] << ' ' << values[1] << ' ' << values[2] << '\n';
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
