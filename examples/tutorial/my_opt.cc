// An opt tool with one pass of its own. It reads HLO from standard input and prints the result.

#include <iostream>
#include <sstream>

#include "ferry/ir/builder.h"
#include "ferry/ir/module.h"
#include "ferry/ir/parser.h"
#include "ferry/ir/printer.h"
#include "ferry/passes/pass_manager.h"
#include "ferry/support/status.h"

namespace {

using ferry::Opcode;

// Rewrites x / sqrt(y) as x * rsqrt(y).
absl::StatusOr<bool> UseRsqrt(ferry::Module& module) {
  bool changed = false;
  for (ferry::Instruction* divide : module.PostOrder()) {
    if (!divide->Is(Opcode::kDivide)) continue;
    const ferry::Instruction* sqrt = divide->operand(1);
    if (!sqrt->Is(Opcode::kSqrt) || sqrt->users().size() > 1) continue;

    ferry::Builder b(divide);
    ferry::Instruction* rsqrt = b.Unary(Opcode::kRsqrt, sqrt->operand(0));
    divide->ReplaceAllUsesWith(b.Binary(Opcode::kMultiply, divide->operand(0), rsqrt));
    changed = true;
  }
  return changed;
}

absl::Status Run() {
  std::ostringstream text;
  text << std::cin.rdbuf();
  FERRY_ASSIGN_OR_RETURN(auto module, ferry::ParseModule({"<stdin>", text.str()}));

  ferry::Pipeline pipeline;
  pipeline.Add({"use-rsqrt", "Multiplies by rsqrt instead of dividing by sqrt", UseRsqrt});
  pipeline.Add("dce");
  FERRY_RETURN_IF_ERROR(pipeline.Run(*module, ferry::CompileOptions()));

  std::cout << ferry::Print(*module);
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
