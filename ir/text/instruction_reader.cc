#include "ferry/ir/text/instruction_reader.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/builder.h"
#include "ferry/ir/limits.h"
#include "ferry/ir/text/annotations.h"
#include "ferry/ir/text/fields.h"
#include "ferry/ir/text/literal_text.h"
#include "ferry/ir/text/scan_shorthand.h"
#include "ferry/ir/text/shape_inference.h"
#include "ferry/ir/text/shape_text.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// An instruction as it is written.
struct Statement {
  std::string_view name;
  Shape shape;
  bool has_shape = true;
  Opcode opcode = Opcode::kTuple;
  SourceRange location;
  Instructions operands;
  Attributes attributes;
  std::vector<Computation*> callees;
  Instructions control_predecessors;
  std::vector<RawAttribute> frontend_attributes;
  std::vector<RawAttribute> raw_attributes;
  std::optional<Metadata> metadata;
  std::optional<AsyncAttrs> start;  // Set for `X-start`, where the other members describe the X.
  std::optional<ScanAttrs> scan;    // Set for `scan`, where they describe a call of its body.
};

constexpr std::array<std::pair<std::string_view, Opcode>, 3> kAsyncSuffixes = {
    {{"-start", Opcode::kAsyncStart},
     {"-update", Opcode::kAsyncUpdate},
     {"-done", Opcode::kAsyncDone}}};

constexpr std::array<std::string_view, 3> kDynamicShapeOperations = {
    "dynamic-reshape", "get-dimension-size", "set-dimension-size"};

void ReadOpcode(Scanner& in, Statement& statement) {
  const std::string_view word = in.Word("an operation");
  statement.location = in.RangeOf(word);
  if (const auto opcode = ParseOpcode(word)) {
    statement.opcode = *opcode;
    return;
  }
  if (word == "scan") {
    statement.opcode = Opcode::kCall;
    statement.scan.emplace();
    return;
  }
  for (const auto& [suffix, async] : kAsyncSuffixes) {
    if (!word.ends_with(suffix)) continue;
    const auto wrapped = ParseOpcode(word.substr(0, word.size() - suffix.size()));
    if (!wrapped || InfoOf(*wrapped).operand_count == 0) continue;
    if (async == Opcode::kAsyncStart) statement.start.emplace();
    statement.opcode = statement.start ? *wrapped : async;
    return;
  }
  const bool is_dynamic = std::ranges::count(kDynamicShapeOperations, word) > 0;
  in.Fail(statement.location, Cat("unsupported operation '", word, "'",
                                  is_dynamic ? ": dynamic shapes are not supported" : ""));
}

bool IsUnfinished(Opcode opcode) {
  return opcode == Opcode::kAsyncStart || opcode == Opcode::kAsyncUpdate;
}

// Nothing can read what follows a start's operands and result, so it becomes one u32[] whatever the
// text says.
void UseStandardContext(Shape& unfinished) {
  if (unfinished.elements().size() < 2) return;
  unfinished = Shape::Tuple(
      {unfinished.element(0), unfinished.element(1), Shape::Scalar(ElementType::kU32)});
}

class InstructionReader {
 public:
  InstructionReader(Scanner& in, const ComputationsByName& callable, Computation& computation,
                    int64_t depth = 0)
      : in_(in), callable_(callable), computation_(computation), depth_(depth) {}

  void ReadAll() {
    Instruction* last = nullptr;
    in_.Expect("{");
    do {
      last = ReadInstruction();
    } while (in_.ok() && !in_.Accept("}"));
    if (!in_.ok()) return;
    if (computation_.root() == nullptr) computation_.set_root(last);
    const Instructions& parameters = computation_.parameters();
    if (const auto gap = std::ranges::find(parameters, nullptr); gap != parameters.end()) {
      in_.Fail(parameters.back()->location(), Cat("found parameter ", parameters.size() - 1,
                                                  " but no parameter ", gap - parameters.begin()));
    }
  }

 private:
  Instruction* ReadInstruction() {
    const bool is_root = in_.AcceptWord("ROOT");
    Statement statement;
    statement.name = in_.Name(defined_.empty() ? "an instruction" : "an instruction or '}'");
    in_.Expect("=");
    CheckIsNew(statement.name, is_root);
    statement.has_shape = !AtOperation();
    if (statement.has_shape) statement.shape = ReadShape(in_);
    Instruction* instruction = ReadOperation(statement, /*has_attributes=*/true);
    defined_[statement.name] = instruction;
    if (is_root) computation_.set_root(instruction);
    return instruction;
  }

  bool AtOperation() {
    const int64_t start = in_.NextOffset();
    const bool is_operation = !in_.Run(IsNameCharacter).empty() && in_.Peek() == '(';
    in_.Rewind(start);
    return is_operation;
  }

  // All that follows the shape. An operation in the place of an operand has no attributes.
  Instruction* ReadOperation(Statement& statement, bool has_attributes) {
    ReadOpcode(in_, statement);
    if (!statement.has_shape &&
        (statement.start || statement.scan || !CanInferShape(statement.opcode))) {
      in_.Fail(statement.location, "this operation needs its result's shape before it");
    }
    if (!in_.ok()) return nullptr;
    statement.attributes = DefaultAttributes(statement.opcode);
    ReadOperands(statement);
    ReadAttributes(statement, has_attributes);
    if (in_.ok()) BroadcastScalarOperands(statement);
    if (in_.ok()) SplitStartVector(statement);
    if (statement.start) WrapInAsyncStart(statement);
    if (!in_.ok()) return nullptr;
    if (IsUnfinished(statement.opcode)) UseStandardContext(statement.shape);

    Instruction* instruction = Add(computation_, statement);
    if (statement.scan) ExpandScan(in_, *statement.scan, *instruction);
    if (!statement.has_shape) {
      if (const absl::Status status = InferShape(*instruction); !status.ok()) in_.Fail(status);
    }
    return instruction;
  }

  // False, having failed, if there is no room for one more level of instructions within another.
  bool MayNest() {
    if (depth_ == kMaxTupleDepth) {
      in_.Fail({in_.NextOffset(), 1},
               Cat("instructions nest deeper than the limit of ", kMaxTupleDepth));
    }
    return in_.ok();
  }

  Instruction* ReadNestedOperation(const std::optional<Shape>& shape) {
    if (!MayNest()) return nullptr;
    Statement statement = {.shape = shape.value_or(Shape()), .has_shape = shape.has_value()};
    ++depth_;
    Instruction* instruction = ReadOperation(statement, /*has_attributes=*/false);
    --depth_;
    return instruction;
  }

  void CheckIsNew(std::string_view name, bool is_root) {
    if (defined_.contains(name)) {
      in_.Fail(in_.RangeOf(name), Cat("'", name, "' is already defined in this computation"));
    } else if (is_root && computation_.root() != nullptr) {
      in_.Fail(in_.RangeOf(name),
               Cat("this computation already has the root '", computation_.root()->name(), "'"));
    }
  }

  // Moves the shape, attributes and callees out of `statement`.
  static Instruction* Add(Computation& to, Statement& statement) {
    Instruction* added = to.Add(statement.opcode, std::move(statement.shape), statement.operands,
                                std::move(statement.attributes), statement.name);
    added->set_location(statement.location);
    added->SetCallees(std::move(statement.callees));
    added->frontend_attributes() = std::move(statement.frontend_attributes);
    added->raw_attributes() = std::move(statement.raw_attributes);
    if (statement.metadata) added->set_metadata(*std::move(statement.metadata));
    for (Instruction* earlier : statement.control_predecessors)
      added->AddControlPredecessor(earlier);
    return added;
  }

  void ReadOperands(Statement& statement) {
    if (statement.opcode != Opcode::kParameter && statement.opcode != Opcode::kConstant) {
      in_.List("(", ")", [&] { statement.operands.push_back(ReadOperand()); });
      return;
    }
    in_.Expect("(");
    if (statement.opcode == Opcode::kParameter) {
      statement.attributes = ParameterAttrs{ReadParameterNumber()};
    } else {
      ReadConstant(statement);
    }
    in_.Expect(")");
  }

  int64_t ReadParameterNumber() {
    const int64_t start = in_.NextOffset();
    const int64_t number = in_.Integer();
    const Instructions& parameters = computation_.parameters();
    if (number < 0 || number >= kMaxParameters) {
      in_.Fail(in_.RangeFrom(start),
               Cat("the parameter number is ", number, ", expected 0 to ", kMaxParameters - 1));
    } else if (number < std::ssize(parameters) && parameters[number] != nullptr) {
      in_.Fail(in_.RangeFrom(start),
               Cat("parameter ", number, " is already '", parameters[number]->name(), "'"));
    }
    return number;
  }

  // A tuple constant becomes a tuple of constants.
  void ReadConstant(Statement& statement) {
    if (!statement.shape.is_tuple()) {
      if (in_.Peek() != '(' && AtShape(in_)) in_.RawValue();  // Some printers repeat the shape.
      statement.opcode = Opcode::kConstant;
      statement.attributes = ConstantAttrs{ReadLiteral(in_, statement.shape)};
      return;
    }
    statement.opcode = Opcode::kTuple;
    statement.attributes = NoAttrs{};
    in_.Expect("(");
    for (const Shape& shape : statement.shape.elements()) {
      if (!statement.operands.empty()) in_.Expect(",");
      const std::string name = Cat(statement.name, "_", statement.operands.size());
      Statement element = {.name = name, .shape = shape, .location = statement.location};
      ReadConstant(element);
      statement.operands.push_back(Add(computation_, element));
    }
    in_.Expect(")");
  }

  template <typename Named>
  Named* ReadReference(const absl::flat_hash_map<std::string_view, Named*>& known,
                       std::string_view what) {
    const std::string_view name = in_.Name(what);
    if (const auto found = known.find(name); found != known.end()) return found->second;
    in_.Fail(in_.RangeOf(name), Cat("'", name, "' is not ", what, " defined before this point"));
    return nullptr;
  }

  Instruction* ReadOperand() {
    const int64_t start = in_.NextOffset();
    const std::optional<Shape> stated = AtShape(in_) ? std::optional(ReadShape(in_)) : std::nullopt;
    if (AtOperation()) return ReadNestedOperation(stated);
    Instruction* operand = ReadReference(defined_, "an instruction");
    while (in_.AcceptAdjacent('#')) operand = ReadElementOf(operand);
    // The shapes of starts and updates are not kept as written.
    if (in_.ok() && stated && !IsUnfinished(operand->opcode()) &&
        !SameIgnoringLayout(*stated, operand->shape())) {
      in_.Fail(in_.RangeFrom(start),
               Cat("'", operand->name(), "' is ", operand->shape().ToStringWithoutLayout(),
                   ", but is used as ", stated->ToStringWithoutLayout()));
    }
    return operand;
  }

  // `tuple#1` stands for a get-tuple-element, which all its mentions share.
  Instruction* ReadElementOf(Instruction* tuple) {
    const int64_t start = in_.NextOffset();
    const int64_t index = in_.Integer();
    const Shape& shape = tuple->shape();
    if (index < 0 || index >= std::ssize(shape.elements())) {
      in_.Fail(in_.RangeFrom(start), Cat("'", tuple->name(), "' is ", shape.ToStringWithoutLayout(),
                                         ", which has no element ", index));
      return nullptr;
    }
    Instruction*& element = elements_[{tuple, index}];
    if (element == nullptr) {
      element = computation_.Add(Opcode::kGetTupleElement, shape.element(index), {tuple},
                                 TupleIndexAttrs{index}, Cat(tuple->name(), "_", index));
      element->set_location(in_.RangeFrom(start));
    }
    return element;
  }

  void ReadAttributes(Statement& statement, bool may_have_any) {
    absl::flat_hash_set<std::string_view> given;
    while (may_have_any && in_.Accept(",")) {
      const std::string_view name = in_.Word("an attribute");
      if (!given.insert(name).second) {
        in_.Fail(in_.RangeOf(name), Cat("the attribute '", name, "' is given twice"));
      }
      in_.Expect("=");
      ReadAttribute(name, statement);
    }
    for (const Field& field : FieldsOf(statement.opcode)) {
      if (field.presence == Presence::kRequired && !given.contains(field.name)) {
        FailMissing(statement, field.name);
      }
    }
    CheckHasCallees(statement);
  }

  void ReadAttribute(std::string_view name, Statement& statement) {
    if (statement.scan && ReadScanAttribute(in_, name, *statement.scan)) return;
    const auto fields = FieldsOf(statement.opcode);
    const auto callees = CalleeFieldsOf(statement.opcode);
    if (const auto* field = std::ranges::find(fields, name, &Field::name); field != fields.end()) {
      field->read(in_, statement.attributes);
    } else if (const auto* callee = std::ranges::find(callees, name, &CalleeField::name);
               callee != callees.end()) {
      ReadCallees(*callee, statement.callees);
    } else if (name == "metadata") {
      statement.metadata = ReadMetadata(in_);
    } else if (name == "frontend_attributes") {
      statement.frontend_attributes = ReadFrontendAttributes(in_);
    } else if (name == "control-predecessors") {
      in_.List("{", "}", [&] {
        statement.control_predecessors.push_back(ReadReference(defined_, "an instruction"));
      });
    } else if (name == "async_execution_thread" && statement.start) {
      statement.start->thread = in_.String();
    } else {
      std::string value = in_.RawValue();
      // A custom call's `literal=s32[2] {1, 2}` is the one value with a space in it.
      if (name == "literal" && !value.starts_with('(')) Append(value, " ", in_.RawValue());
      statement.raw_attributes.push_back({std::string(name), std::move(value)});
    }
  }

  void ReadCallees(const CalleeField& field, std::vector<Computation*>& callees) {
    if (field.position == CalleeField::kList) {
      in_.List("{", "}", [&] { callees.push_back(ReadCallee()); });
      return;
    }
    if (field.position >= std::ssize(callees)) callees.resize(field.position + 1);
    callees[field.position] = ReadCallee();
  }

  // A name, or the instructions themselves.
  Computation* ReadCallee() {
    if (in_.Peek() != '{') return ReadReference(callable_, "a computation");
    if (!MayNest()) return nullptr;
    Computation* callee = computation_.module().AddComputation("inline");
    InstructionReader(in_, callable_, *callee, depth_ + 1).ReadAll();
    return callee;
  }

  void CheckHasCallees(const Statement& statement) {
    if (!HasTrait(statement.opcode, kCallsComputation)) return;
    const std::vector<Computation*>& callees = statement.callees;
    for (const CalleeField& field : CalleeFieldsOf(statement.opcode)) {
      const int position = std::max(field.position, 0);
      if (position >= std::ssize(callees)) {
        FailMissing(statement, field.name);
      } else if (callees[position] == nullptr) {
        if (field.position != CalleeField::kList) FailMissing(statement, field.name);
      } else if (field.position == CalleeField::kList) {
        return;
      }
    }
  }

  void FailMissing(const Statement& statement, std::string_view attribute) {
    const std::string_view operation = statement.scan ? "scan" : Spelling(statement.opcode);
    in_.Fail(statement.location, Cat("'", operation, "' needs the attribute '", attribute, "'"));
  }

  // The bounds of a clamp and the predicate of a select may be scalars in the text. In a module,
  // every operand of an elementwise operation has the dimensions of its result.
  void BroadcastScalarOperands(Statement& statement) {
    const bool is_clamp = statement.opcode == Opcode::kClamp;
    if ((!is_clamp && statement.opcode != Opcode::kSelect) || statement.operands.size() != 3)
      return;
    const Dims& dims = statement.operands[1]->shape().dims();
    for (const int i : {0, 2}) {
      Instruction*& operand = statement.operands[i];
      const bool is_scalar = operand->shape().is_array() && operand->shape().rank() == 0;
      if (!is_scalar || dims.empty() || (i == 2 && !is_clamp)) continue;
      operand = computation_.Add(Opcode::kBroadcast, Shape(operand->shape().type(), dims),
                                 {operand}, DimensionsAttrs{}, Cat(statement.name, "_", i));
      operand->set_location(statement.location);
    }
  }

  // Older modules give the starts of a dynamic slice or update as one vector.
  void SplitStartVector(Statement& statement) {
    Instructions& operands = statement.operands;
    const bool is_update = statement.opcode == Opcode::kDynamicUpdateSlice;
    if ((!is_update && statement.opcode != Opcode::kDynamicSlice) ||
        operands.size() != (is_update ? 3 : 2)) {
      return;
    }
    Instruction* starts = operands.back();
    if (starts->shape().dims() != Dims{operands[0]->shape().rank()}) return;
    operands.pop_back();
    Builder b(starts);
    for (int64_t i = 0; i < starts->shape().dim(0); ++i) {
      operands.push_back(b.Reshape(b.SliceInDim(starts, 0, i, i + 1), {}));
    }
  }

  // Moves the X of `X-start` into a computation of its own, and makes the statement call it.
  void WrapInAsyncStart(Statement& statement) {
    // Every start but that of an all-reduce has its result in second place.
    const bool is_bare = statement.opcode == Opcode::kAllReduce;
    if (!is_bare && statement.shape.elements().size() < 2) {
      in_.Fail(statement.location, Cat("the shape is ", statement.shape.ToStringWithoutLayout(),
                                       ", expected ((operands), result, context)"));
    }
    if (!in_.ok()) return;
    if (const auto* call = std::get_if<CustomCallAttrs>(&statement.attributes)) {
      statement.start->aliases = call->aliases;
    }
    Computation* callee = computation_.module().AddComputation(Cat(statement.name, "_wrapped"));
    callee->set_execution_thread(statement.start->thread);
    Statement wrapped = statement;
    wrapped.name = {};
    wrapped.control_predecessors.clear();
    if (!is_bare) wrapped.shape = statement.shape.element(1);
    std::vector<Shape> operand_shapes;
    for (Instruction*& operand : wrapped.operands) {
      operand = callee->AddParameter(operand_shapes.emplace_back(operand->shape()));
      operand->set_location(statement.location);
    }
    callee->set_root(Add(*callee, wrapped));

    statement.opcode = Opcode::kAsyncStart;
    statement.shape =
        Shape::Tuple({Shape::Tuple(std::move(operand_shapes)), callee->root()->shape()});
    statement.attributes = *statement.start;
    statement.callees = {callee};
    statement.raw_attributes.clear();
  }

  Scanner& in_;
  const ComputationsByName& callable_;
  Computation& computation_;
  int64_t depth_;
  absl::flat_hash_map<std::string_view, Instruction*> defined_;
  absl::flat_hash_map<std::pair<const Instruction*, int64_t>, Instruction*> elements_;
};

}  // namespace

void ReadInstructions(Scanner& in, const ComputationsByName& callable, Computation& computation) {
  InstructionReader(in, callable, computation).ReadAll();
}

}  // namespace ferry
