#include "ferry/ir/parser.h"

#include <optional>
#include <utility>
#include <vector>

#include "ferry/ir/diagnostics.h"
#include "ferry/ir/text/annotations.h"
#include "ferry/ir/text/foreign_formats.h"
#include "ferry/ir/text/instruction_reader.h"
#include "ferry/ir/text/scanner.h"
#include "ferry/ir/text/shape_text.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// `(x: f32[], y: f32[]) -> f32[]`, which only repeats what the instructions say.
struct Signature {
  std::vector<Shape> parameters;
  Shape result;
  SourceRange location;
};

std::optional<Signature> ReadSignature(Scanner& in) {
  if (in.Peek() != '(') return std::nullopt;
  const int64_t start = in.NextOffset();
  Signature signature;
  in.List("(", ")", [&] {
    in.Name("the name of a parameter");
    in.Expect(":");
    signature.parameters.push_back(ReadShape(in));
  });
  in.Expect("->");
  signature.result = ReadShape(in);
  signature.location = in.RangeFrom(start);
  return signature;
}

void CheckSignature(Scanner& in, const Signature& signature, const Computation& computation) {
  std::vector<Shape> shapes;
  for (const Instruction* parameter : computation.parameters())
    shapes.push_back(parameter->shape());
  const Shape parameters = Shape::Tuple(std::move(shapes));
  const Shape& result = computation.root()->shape();
  if (!SameIgnoringLayout(parameters, Shape::Tuple(signature.parameters)) ||
      !SameIgnoringLayout(result, signature.result)) {
    in.Fail(signature.location,
            Cat("the signature differs from that of the instructions, which is ",
                parameters.ToStringWithoutLayout(), " -> ", result.ToStringWithoutLayout()));
  }
}

Computation* ReadComputation(Scanner& in, ComputationsByName& defined, Module& module) {
  const std::string_view name = in.Name("a computation");
  if (defined.contains(name)) {
    in.Fail(in.RangeOf(name), Cat("the computation '", name, "' is already defined"));
  }
  Computation* computation = module.AddComputation(name);
  const std::optional<Signature> signature = ReadSignature(in);
  ReadInstructions(in, defined, *computation);
  if (in.ok() && signature) CheckSignature(in, *signature, *computation);
  if (in.Accept(",")) {
    in.Expect("execution_thread");
    in.Expect("=");
    computation->set_execution_thread(in.String());
  }
  defined[name] = computation;
  return computation;
}

// Returns the one marked ENTRY, or else the last.
Computation* ReadComputations(Scanner& in, Module& module) {
  ComputationsByName defined;
  Computation* entry = nullptr;
  Computation* last = nullptr;
  do {
    const int64_t start = in.NextOffset();
    if (in.AcceptWord("HloModule")) {
      in.Fail(in.RangeFrom(start), "a second module begins here, expected one in a file");
    }
    const bool is_entry = in.AcceptWord("ENTRY");
    if (is_entry && entry != nullptr) {
      in.Fail(in.RangeFrom(start), Cat("the entry computation is already '", entry->name(), "'"));
    }
    last = ReadComputation(in, defined, module);
    if (is_entry) entry = last;
  } while (!in.AtEnd());
  return entry != nullptr ? entry : last;
}

absl::Status ReadModule(const SourceFile& file, Module& module) {
  Scanner in(file);
  ModuleHeader header = module.header();
  const bool header_has_shapes = ReadHeader(in, header);
  module.set_stack_frames(ReadStackFrameTables(in));
  Computation* entry = ReadComputations(in, module);
  if (!in.ok()) return in.status();
  module.header() = header;
  module.SetEntry(entry);
  if (header_has_shapes) module.header() = std::move(header);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> ParseModule(SourceFile source) {
  if (source.text.starts_with(kByteOrderMark)) source.text.erase(0, kByteOrderMark.size());
  const auto file = std::make_shared<const SourceFile>(std::move(source));
  auto module = std::make_unique<Module>("module");
  module->set_source(file);
  absl::Status status = ReadModule(*file, *module);
  if (status.ok()) return module;
  const std::optional<std::string> foreign = ExplainForeignFormat(*file);
  if (!foreign) return status;
  return absl::InvalidArgumentError(FormatDiagnostic(file.get(), {}, "error", *foreign));
}

}  // namespace ferry
