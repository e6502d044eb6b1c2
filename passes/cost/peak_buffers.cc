#include "ferry/passes/cost/peak_buffers.h"

#include <algorithm>
#include <functional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr size_t kListedBuffers = 10;
constexpr size_t kLongestSearchedShape = 4096;

// The name of the instruction in the module's text that this one was made from, or else its own.
std::string_view NameInText(const Instruction& instruction) {
  const SourceFile* source = instruction.module().source();
  const SourceRange opcode = instruction.location();
  if (source == nullptr || opcode.length == 0) return instruction.name();
  std::string_view text = std::string_view(source->text).substr(0, opcode.offset);
  text.remove_prefix(text.size() - std::min(text.size(), kLongestSearchedShape));
  const size_t equals = text.rfind(" = ");
  if (equals == std::string_view::npos) return instruction.name();
  text = text.substr(0, equals);
  return text.substr(text.find_last_of(" \t\n{%") + 1);
}

std::string RoleOf(const AliasedBuffer& buffer) {
  if (buffer.is_temporary()) return "temporary";
  if (buffer.constant != nullptr) return "constant";
  return buffer.parameter ? "argument" : "result";
}

Shape ShapeOf(const ArrayValue& value, const Dataflow& flow) {
  if (value.step < 0) return value.definer->shape();
  const FlowStep& step = flow.steps()[value.step];
  return step.operation->shape().Leaves()[step.outputs[value.output].leaf];
}

// Adds the computation's buffers that `wanted` accepts, each named for what it holds at `position`.
void AddBuffers(const Dataflow& flow, const MemoryUsage& memory, int32_t position,
                absl::FunctionRef<bool(const AliasedBuffer&)> wanted,
                std::vector<PeakBuffer>& found) {
  const Aliasing& aliasing = memory.of(&flow.computation()).aliasing;
  std::vector<const ArrayValue*> tenants(aliasing.buffers.size());
  for (size_t id = 0; id < flow.values().size(); ++id) {
    const ArrayValue& value = flow.values()[id];
    const AliasedBuffer& buffer = aliasing.buffers[aliasing.places[id].buffer];
    const ArrayValue*& tenant = tenants[aliasing.places[id].buffer];
    const bool is_current = value.step < 0 || flow.steps()[value.step].position <= position;
    if (tenant == nullptr || (value.size == buffer.size && is_current && !buffer.parameter)) {
      tenant = &value;
    }
  }
  for (size_t id = 0; id < tenants.size(); ++id) {
    const AliasedBuffer& buffer = aliasing.buffers[id];
    if (buffer.space != memory.space() || buffer.size == 0 || !wanted(buffer)) continue;
    PeakBuffer& entry = found.emplace_back(
        buffer.size * (Rotates(buffer, flow) ? flow.handover().ring_size : 1), RoleOf(buffer));
    if (const ArrayValue* value = tenants[id]) {
      entry.description =
          Cat(ShapeOf(*value, flow).ToStringWithoutLayout(), " ", DescribeOrigin(*value->definer));
    }
  }
}

// The loop body or branch that the step at `position` has its peak in, if any.
const Dataflow* NestedPeak(const Dataflow& flow, const MemoryUsage& memory, int32_t position) {
  const Instruction& step = *flow.order()[position];
  if (!step.Is(Opcode::kWhile) && !step.Is(Opcode::kConditional)) return nullptr;
  return &memory.flows().of(std::ranges::max(
      step.callees(), {}, [&](const Computation* callee) { return memory.of(callee).peak; }));
}

}  // namespace

std::vector<PeakBuffer> BuffersAtPeak(const MemoryUsage& memory) {
  std::vector<PeakBuffer> found;
  const Dataflow* entry = memory.flows().callees_first().back().get();
  for (const auto& flow : memory.flows().callees_first()) {
    const auto is_resident = [&](const AliasedBuffer& buffer) {
      return buffer.constant != nullptr || (flow.get() == entry && !buffer.is_temporary());
    };
    AddBuffers(*flow, memory, static_cast<int32_t>(flow->order().size()), is_resident, found);
  }
  for (const Dataflow* flow = entry; flow != nullptr;) {
    const std::vector<int64_t>& profile = memory.of(&flow->computation()).profile;
    const auto peak = static_cast<int32_t>(std::ranges::max_element(profile) - profile.begin());
    const auto is_live = [&](const AliasedBuffer& buffer) {
      return buffer.is_temporary() &&
             (Rotates(buffer, *flow) || (buffer.first <= peak && peak <= buffer.last));
    };
    AddBuffers(*flow, memory, peak, is_live, found);
    flow = NestedPeak(*flow, memory, peak);
  }
  std::ranges::stable_sort(found, std::greater<>(), &PeakBuffer::bytes);
  return found;
}

std::string ListBuffers(const std::vector<PeakBuffer>& buffers) {
  std::string list;
  int64_t rest = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (i >= kListedBuffers) {
      rest += buffers[i].bytes;
      continue;
    }
    absl::StrAppendFormat(&list, "%12s  %-9s  %s\n", FormatByteSize(buffers[i].bytes),
                          buffers[i].role, buffers[i].description);
  }
  if (rest > 0) {
    absl::StrAppendFormat(&list, "%12s  in %d more\n", FormatByteSize(rest),
                          buffers.size() - kListedBuffers);
  }
  return list;
}

std::string DescribeOrigin(const Instruction& instruction) {
  std::string origin = instruction.metadata().op_name;
  if (origin.empty() || origin.ends_with(':')) origin += NameInText(instruction);
  if (const std::string line = UserSourceLine(instruction); !line.empty()) {
    Append(origin, origin.empty() ? "" : " ", "at ", line);
  }
  std::ranges::replace_if(origin, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return origin;
}

}  // namespace ferry
