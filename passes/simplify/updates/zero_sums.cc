// A loop's array to whose other rows each iteration adds a zero, or a zero times a row.
//
// Such a sum can only turn -0 into +0, or anything into a NaN, and doing either twice is doing it
// once. So it is enough to know whether it has happened to a column since a row was last written.
#include <algorithm>
#include <limits>

#include "ferry/passes/analysis/flat_state.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/simplify/algebra/rules.h"
#include "ferry/passes/simplify/updates/lone_indices.h"
#include "ferry/passes/simplify/updates/outside.h"
#include "ferry/passes/simplify/updates/rewrites.h"

namespace ferry {
namespace {

// One version of the array, made from the one before.
struct Link {
  Instruction* version = nullptr;
  std::optional<Difference> sum;  // Unset for an update.
};

// The array as it is stored, and the times, counted in links, of what has happened to it.
struct Ledger {
  Instruction* stored = nullptr;
  Instruction* written = nullptr;   // For each row.
  Instruction* zeroed = nullptr;    // For each column: +0 was added.
  Instruction* poisoned = nullptr;  // For each column: a NaN was added. Null if none can be.
};

bool IsRead(const Instruction& x) {
  return x.Is(Opcode::kSlice) || x.Is(Opcode::kDynamicSlice) || x.Is(Opcode::kGather);
}

// From the slot to its next value. Empty unless there is a sum, and nothing needs a version whole.
std::vector<Link> FindLinks(const UpdateScope& scope, int64_t slot) {
  std::vector<Link> links;
  Instruction* version = scope.computation().root()->operand(slot);
  const Instruction* next = scope.computation().root();
  if (std::ranges::count(next->operands(), version) != 1) return {};
  while (std::ranges::all_of(version->users(), [&](const Instruction* user) {
    return user == next || (IsOnDevice(*user) && (IsRead(*user) || user->Has(kElementwise)));
  })) {
    if (StateSlot(*version) == slot) {
      std::ranges::reverse(links);
      const bool adds =
          std::ranges::any_of(links, [](const Link& it) { return it.sum.has_value(); });
      return adds ? links : std::vector<Link>();
    }
    next = version;
    if (IsOnDevice(*version, Opcode::kDynamicUpdateSlice) ||
        IsOnDevice(*version, Opcode::kScatter)) {
      links.push_back({version});
      version = version->operand(0);
      continue;
    }
    const std::vector<Difference> differences = FindDifferences(version);
    const auto sum = std::ranges::find_if(differences, [](const Difference& it) {
      return it.outside.array != nullptr && it.outside.constant;
    });
    if (sum == differences.end()) break;
    links.push_back({version, *sum});
    version = sum->outside.array;
  }
  return {};
}

class Deferral {
 public:
  Deferral(UpdateScope& scope, int64_t slot, std::vector<Link> links)
      : scope_(scope), loop_(*scope.loop()), slot_(slot), links_(std::move(links)) {}

  // Returns whether every link has a box, and what the sums add is the same in all rows.
  bool ChooseRows() {
    const int64_t rank = loop_.shape().element(slot_).rank();
    Dims partial;
    for (const Link& link : links_) {
      const std::optional<Box> box = BoxOf(link);
      if (!box) return false;
      partial = Joined(partial, box->PartialDims());
    }
    const Dims whole = OtherDims(rank, partial);
    rows_ = OtherDims(rank, whole);
    return std::ranges::all_of(links_, [&](const Link& link) {
      if (!link.sum || link.sum->outside.factor == nullptr) return true;
      has_factors_ = true;
      columns_ = whole;
      return std::ranges::none_of(VaryingDims(*link.sum->outside.factor),
                                  [&](int64_t dim) { return Contains(rows_, dim); });
    });
  }

  void Run(Instruction* state, Instruction* iteration) && {
    const Shape shape = state->shape();
    Ledger ledger = {state, AddTimes(shape, rows_), AddTimes(shape, columns_),
                     has_factors_ ? AddTimes(shape, columns_) : nullptr};
    const Ledger slots = ledger;
    Instructions versions = {Settle(ledger, state)};
    BoxBuilder b(scope_, links_.back().version);
    Instruction* time = b.Binary(Opcode::kMultiply, iteration, b.Integer(std::ssize(links_)));
    int64_t number = 0;
    for (const Link& link : links_) {
      Apply(link, b.Binary(Opcode::kAdd, time, b.Integer(++number)), ledger);
      versions.push_back(Settle(ledger, link.version));
    }
    Instruction* root = scope_.computation().root();
    Builder after(&loop_);
    Ledger results;
    const Instructions readers = loop_.users();
    for (const auto part :
         {&Ledger::stored, &Ledger::written, &Ledger::zeroed, &Ledger::poisoned}) {
      if (slots.*part == nullptr) continue;
      root->SetOperand((slots.*part)->tuple_index(), ledger.*part);
      results.*part = after.GetTupleElement(&loop_, (slots.*part)->tuple_index());
    }
    Instruction* result = Settle(results, nullptr);
    for (Instruction* reader : readers) {
      if (reader->tuple_index() == slot_) loop_.parent()->Replace(reader, result);
    }
    for (Instruction* version : versions) NarrowReads(*version);
    scope_.NoteChange();
  }

 private:
  static std::optional<Box> BoxOf(const Link& link) {
    return link.sum ? link.sum->box : Box::Of(*link.version);
  }

  // A new slot that starts at zero, as the body reads it.
  Instruction* AddTimes(const Shape& array, DimSpan dims) {
    const Shape shape(ElementType::kS32, Permute(array.dims(), dims));
    const int64_t slot = AppendInvariantSlot(loop_, Builder(&loop_).Splat(shape, 0));
    return scope_.computation().root()->operand(slot);
  }

  // The array's true value. It takes the place of `old`, if any, in all present users.
  Instruction* Settle(const Ledger& ledger, Instruction* old) const {
    const Instructions users = old != nullptr ? old->users() : Instructions();
    Builder b(ledger.stored);
    const Shape shape = ledger.stored->shape();
    Instruction* written = b.Broadcast(ledger.written, shape.dims(), rows_);
    const auto since = [&](Instruction* times, Instruction* then, Instruction* otherwise) {
      Instruction* last = b.Broadcast(times, shape.dims(), columns_);
      return b.Select(b.Compare(Comparison::kGt, last, written), then, otherwise);
    };
    Instruction* value = since(
        ledger.zeroed, b.Binary(Opcode::kAdd, ledger.stored, b.Splat(shape, 0)), ledger.stored);
    if (has_factors_) {
      value =
          since(ledger.poisoned, b.Splat(shape, std::numeric_limits<double>::quiet_NaN()), value);
    }
    for (Instruction* user : users) user->ReplaceOperand(old, value);
    return value;
  }

  void Apply(const Link& link, Instruction* now, Ledger& ledger) const {
    BoxBuilder b(scope_, link.version);
    const Box box = *BoxOf(link);
    ledger.stored = b.Write(ledger.stored, b.Restrict(link.version, box), box);
    const Box rows = box.OnDims(rows_);
    ledger.written = b.Write(ledger.written, b.Broadcast(now, rows.sizes), rows);
    if (!link.sum) return;
    const Outside& outside = link.sum->outside;
    const Shape shape(link.version->shape().type(), Permute(box.dims, columns_));
    now = b.Broadcast(now, shape.dims());
    if (outside.factor == nullptr) {
      ledger.zeroed = now;
      return;
    }
    Box first = Box::Whole(box.dims);
    for (const int64_t dim : rows_) first.Narrow(dim, nullptr, 0, 1);
    Instruction* factor = b.Reshape(b.Restrict(outside.factor, first), shape.dims());
    Instruction* term = b.Binary(Opcode::kMultiply, factor, b.Splat(shape, *outside.constant));
    Instruction* infinity = b.Binary(Opcode::kDivide, b.Splat(shape, 1), term);
    Instruction* is_positive = b.Compare(Comparison::kGt, infinity, b.Splat(shape, 0));
    ledger.zeroed = b.Select(is_positive, now, ledger.zeroed);
    ledger.poisoned = b.Select(b.Compare(Comparison::kNe, term, term), now, ledger.poisoned);
  }

  // Reads of `part`, which is `box` of `version`, become reads of that.
  void BypassPart(const Instruction& part, Instruction* version, const Box& box) const {
    for (Instruction* user : Instructions(part.users())) GatherToSlice(user, scope_);
    for (Instruction* user : Instructions(part.users())) {
      if (IsUnitReshape(*user)) BypassPart(*user, version, box);
      const std::optional<Box> inner = IsRead(*user) ? Box::Of(*user) : std::nullopt;
      if (!inner || user->operand(0) != &part) continue;
      BoxBuilder b(scope_, user);
      scope_.Replace(user, b.Reshape(b.Read(version, b.Compose(box, *inner)), inner->sizes));
    }
  }

  void NarrowReads(Instruction& version) const {
    for (Instruction* user : Instructions(version.users())) GatherToSlice(user, scope_);
    for (const Instruction* user : Instructions(version.users())) {
      const std::optional<Box> box = IsRead(*user) ? Box::Of(*user) : std::nullopt;
      if (box && !box->IsSmall()) BypassPart(*user, &version, *box);
    }
    for (Instruction* user : Instructions(version.users())) {
      const std::optional<Box> box = IsRead(*user) ? Box::Of(*user) : std::nullopt;
      if (box) scope_.Replace(user, BoxBuilder(scope_, user).Restrict(user->operand(0), *box));
    }
  }

  UpdateScope& scope_;
  Instruction& loop_;
  const int64_t slot_;
  const std::vector<Link> links_;
  Dims rows_;     // The dimensions in which some box is partial.
  Dims columns_;  // The others, or none if the sums treat them alike.
  bool has_factors_ = false;
};

// The number of the iteration, as an s32. Null if no counter gives it.
Instruction* Iteration(const UpdateScope& scope) {
  for (Instruction* read : scope.computation().parameter(0)->users()) {
    const std::optional<Progression> values = scope.ValuesOf(*read);
    if (!values || values->first != 0 || values->last != scope.trip_count() - 1) continue;
    return Builder(read).Convert(read, ElementType::kS32);
  }
  return nullptr;
}

Instructions ReadsOf(const Computation& computation, int64_t slot) {
  Instructions reads = computation.parameter(0)->users();
  std::erase_if(reads, [&](const Instruction* read) { return read->tuple_index() != slot; });
  return reads;
}

}  // namespace

void DeferZeroSums(UpdateScope& scope) {
  if (scope.trip_count() < 2) return;
  const Instruction& loop = *scope.loop();
  for (int64_t slot = 0; slot < loop.shape().elements().size(); ++slot) {
    if (!scope.IsLarge(loop.shape().element(slot)) || loop.shape().element(slot).on_host())
      continue;
    for (const Link& link : FindLinks(scope, slot)) ScatterToUpdateSlice(link.version, scope);
    std::vector<Link> links = FindLinks(scope, slot);
    if (links.empty() ||
        scope.trip_count() >= std::numeric_limits<int32_t>::max() / std::ssize(links)) {
      continue;
    }
    const Instructions reads = ReadsOf(scope.computation(), slot);
    if (reads.size() != 1 || !ReadsOf(*loop.while_condition(), slot).empty()) continue;
    Deferral deferral(scope, slot, std::move(links));
    Instruction* iteration = deferral.ChooseRows() ? Iteration(scope) : nullptr;
    if (iteration != nullptr) std::move(deferral).Run(reads[0], iteration);
  }
}

}  // namespace ferry
