#include "ferry/runtime/checks/printer.h"

#include <array>

#include "absl/strings/str_join.h"
#include "ferry/runtime/checks/verifier.h"
#include "ferry/runtime/ordering/schedule.h"
#include "ferry/runtime/program/host_call.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

class Printer {
 public:
  Printer(const Program& program, std::string& out)
      : program_(program), schedule_{.steps = StepsOf(program.thunks)}, out_(out) {
    // An unsound program is worth seeing too, but has no waits.
    if (VerifyStructure(program).ok()) schedule_ = PlanWaits(std::move(schedule_.steps));
  }

  void Run() {
    Append(out_, "program ", program_.name, " target=", program_.target, " {\n");
    for (size_t i = 0; i < program_.allocations.size(); ++i) PrintAllocation(i);
    PrintSteps(schedule_.steps, "  ");
    out_ += "}\n";
  }

 private:
  void PrintAllocation(size_t index) {
    const Allocation& allocation = program_.allocations[index];
    Append(out_, "  a", index, ": ", allocation.size, " bytes ", SpaceName(allocation.space));
    if (allocation.argument) Append(out_, " argument ", *allocation.argument);
    if (allocation.result) Append(out_, " result ", *allocation.result);
    if (allocation.constants) out_ += " constants";
    out_ += allocation.is_temporary() ? " temporaries\n" : "\n";
  }

  void PrintSteps(const std::vector<Step>& steps, const std::string& indent) {
    for (const Step& step : steps) {
      Append(out_, indent, "[", Spelling(step.lane), "] ", step.thunk->name(), ": ",
             step.thunk->Describe());
      PrintUses(step.thunk->Uses());
      PrintEvents("loads-after", step.load_waits);
      PrintEvents("waits", step.waits);
      PrintEvents("records", step.records);
      out_ += "\n";
      PrintBodies(step, indent + "  ");
    }
  }

  void PrintBodies(const Step& step, const std::string& indent) {
    const bool is_loop = step.thunk->traits().loop.has_value();
    for (size_t i = 0; i < step.bodies.size(); ++i) {
      if (!is_loop) {
        Append(out_, indent, "branch ", i, ":\n");
      } else if (!step.bodies[i].empty()) {
        Append(out_, indent, i == LoopTraits::kBody ? "body:\n" : "condition:\n");
      }
      PrintSteps(step.bodies[i], indent + "  ");
    }
  }

  void PrintUses(const BufferUses& uses) {
    static constexpr std::array kVerbs = {"reads", "writes", "scratch", "consumes"};
    for (size_t kind = 0; kind < kVerbs.size(); ++kind) {
      std::vector<std::string> slices;
      for (const BufferUse& use : uses) {
        if (use.kind == static_cast<UseKind>(kind)) slices.push_back(ToString(use.slice));
      }
      PrintList(kVerbs[kind], slices);
    }
  }

  void PrintEvents(std::string_view verb, const EventList& events) {
    std::vector<std::string> names;
    for (const int32_t index : events) {
      const PlannedEvent& event = schedule_.events[index];
      names.push_back(Cat(Spelling(event.lane), ".e", index));
      if (event.count > 1) Append(names.back(), "[loop", event.loop, "%", event.count, "]");
    }
    PrintList(verb, names);
  }

  void PrintList(std::string_view label, const std::vector<std::string>& items) {
    if (!items.empty()) Append(out_, " ", label, "={", absl::StrJoin(items, ", "), "}");
  }

  const Program& program_;
  Schedule schedule_;
  std::string& out_;
};

}  // namespace

std::string Print(const Program& program) {
  std::string text;
  Printer(program, text).Run();
  for (const auto& callee : HostPrograms(program)) Append(text, "\n", Print(*callee));
  return text;
}

}  // namespace ferry
