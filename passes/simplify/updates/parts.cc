// Updates of a part of an array become updates of the array, and their readers read views of that.
#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/simplify/updates/lone_indices.h"
#include "ferry/passes/simplify/updates/rewrites.h"
#include "ferry/passes/simplify/updates/windows.h"

namespace ferry {
namespace {

constexpr size_t kMaxSearched = 1 << 16;  // Instructions, in one search for a dependence.
constexpr size_t kMaxCandidates = 4;      // Parts that may propose a home for a concatenation.

// A box of an array, after some updates.
struct Part {
  Instruction* array = nullptr;
  Box box;
  Instructions updates;  // In order.
};

// True also if the search takes too long.
bool MayDependOn(const Instruction* value, const Instruction* source) {
  std::vector<const Instruction*> pending = {value};
  absl::flat_hash_set<const Instruction*> seen = {value};
  for (size_t i = 0; i < pending.size(); ++i) {
    if (pending[i] == source || i > kMaxSearched) return true;
    for (const Instructions* inputs :
         {&pending[i]->operands(), &pending[i]->control_predecessors()}) {
      for (const Instruction* input : *inputs) {
        if (seen.insert(input).second) pending.push_back(input);
      }
    }
  }
  return false;
}

// Where each dimension of a scatter's operand lies in the array, if the box is whole in those and
// one element thick in the others.
std::optional<Dims> PlacesOf(const Instruction& scatter, const Box& box) {
  Dims places;
  const Dims& dims = scatter.shape().dims();
  for (int64_t dim = 0; dim < box.dims.size(); ++dim) {
    if (places.size() < dims.size() && dims[places.size()] == box.sizes[dim] &&
        !box.IsPartial(dim)) {
      places.push_back(dim);
    } else if (box.sizes[dim] != 1) {
      return std::nullopt;
    }
  }
  const bool can_index = ByteWidth(scatter.operand(1)->shape().type()) >= 4;
  return can_index && places.size() == dims.size() ? std::optional(places) : std::nullopt;
}

Instruction* ScatterInto(Instruction* array, const Box& box, const Instruction& scatter,
                         BoxBuilder& b) {
  const Dims places = *PlacesOf(scatter, box);
  ScatterAttrs attrs = scatter.attrs<ScatterAttrs>();
  for (Dims* dims : {&attrs.inserted_window_dims, &attrs.scatter_dims_to_operand_dims,
                     &attrs.input_batching_dims}) {
    *dims = Permute(places, *dims);
  }
  attrs.indices_are_sorted = false;
  Dims dims = scatter.operand(1)->shape().dims();
  if (attrs.index_vector_dim == dims.size()) dims.push_back(1);
  Instructions components = {b.Reshape(scatter.operand(1), dims)};
  dims[attrs.index_vector_dim] = 1;
  for (const int64_t dim : OtherDims(std::ssize(box.dims), places)) {
    attrs.inserted_window_dims.push_back(dim);
    attrs.scatter_dims_to_operand_dims.push_back(dim);
    Instruction* start = b.Convert(b.ClampedStart(box, dim), components[0]->shape().type());
    components.push_back(b.Broadcast(start, dims));
  }
  std::ranges::sort(attrs.inserted_window_dims);
  Instruction* indices = b.Concatenate(components, attrs.index_vector_dim);
  return b.Op(Opcode::kScatter, array->shape(), {array, indices, scatter.operand(2)}, attrs,
              scatter.callees());
}

class PartUpdater {
 public:
  explicit PartUpdater(UpdateScope& scope) : scope_(scope) {}

  void Run() && {
    for (Instruction* x : scope_.computation().PostOrder()) {
      if (x->removed() || !scope_.IsLarge(x->shape())) continue;
      if (IsUpdate(*x)) {
        WriteBack(x);
      } else if (IsOnDevice(*x, Opcode::kConcatenate) && !HasEmptyArray(*x)) {
        Rejoin(x);
      }
    }
  }

 private:
  std::optional<Part> PartOf(Instruction* value) {
    Instructions updates;
    while (IsUnitReshape(*value) || IsUpdate(*value)) {
      if (IsUpdate(*value)) updates.push_back(value);
      value = value->operand(0);
      if (!updates.empty()) value = GatherToSlice(value, scope_);
    }
    const std::optional<Box> box = Box::Of(*value);
    if (!box || !scope_.IsLarge(value->operand(0)->shape()) || !scope_.IsResident(value)) return {};
    std::ranges::reverse(updates);
    return Part{value->operand(0), *box, std::move(updates)};
  }

  // Applies the part's updates to `box` of `version`, which holds what the part began with. Null
  // if that cannot be done; some scatters may then have become dynamic-update-slices.
  Instruction* Apply(Instructions updates, Instruction* version, const Box& box) {
    if (updates.empty()) return version;
    if (MayDependOn(version, updates[0])) return nullptr;
    for (Instruction*& update : updates) {
      update = ScatterToUpdateSlice(update, scope_);
      if (update->Is(Opcode::kScatter) && !PlacesOf(*update, box)) return nullptr;
    }
    for (Instruction* update : updates) {
      BoxBuilder b(scope_, update);
      Instruction* next = update->Is(Opcode::kScatter) ? ScatterInto(version, box, *update, b)
                                                       : UpdateInto(version, box, *update, b);
      Advance(version, next, box);
      Instruction* view = b.Read(version = next, box);
      views_[view] = box;
      scope_.Replace(update, b.Reshape(view, update->shape().dims()));
    }
    return version;
  }

  Instruction* UpdateInto(Instruction* version, const Box& box, const Instruction& update,
                          BoxBuilder& b) {
    const Box inner = *Box::Of(update);
    const Box window = b.Compose(box, inner);
    // So that one kernel can read the window and write it.
    for (Instruction* read : Instructions(update.operand(0)->users())) {
      if (IsUpdate(*read) || Box::Of(*read) != inner || MayDependOn(version, read)) continue;
      read->ReplaceAllUsesWith(b.Reshape(b.Read(version, window), inner.sizes));
    }
    return b.Write(version, update.operand(1), window);
  }

  // One step may read several parts, and can do so in place only if they are of one version.
  void Advance(const Instruction* version, Instruction* next, const Box& written) {
    written_[next] = written;
    for (Instruction* user : Instructions(version->users())) {
      const auto view = views_.find(user);
      if (view != views_.end() && view->second.Misses(written) && !MayDependOn(next, user)) {
        user->SetOperand(0, next);
      }
    }
  }

  bool IsUntouchedIn(const Instruction* version, const Part& part) const {
    for (; version != part.array; version = version->operand(0)) {
      if (!IsUpdate(*version)) return false;
      const auto known = written_.find(version);
      const std::optional<Box> box = known != written_.end() ? known->second : Box::Of(*version);
      if (!box || !box->Misses(part.box)) return false;
    }
    return true;
  }

  void WriteBack(Instruction* write) {
    const auto part_of = [&] {
      return PartOf(write->operand(write->Is(Opcode::kScatter) ? 2 : 1));
    };
    std::optional<Part> part = part_of();
    if (!part || part->updates.empty() || part->box.dims != write->shape().dims()) return;
    write = ScatterToUpdateSlice(write, scope_);
    part = part_of();
    if (!part || Box::Of(*write) != part->box || !IsUntouchedIn(write->operand(0), *part)) return;
    if (Instruction* version = Apply(part->updates, write->operand(0), part->box)) {
      scope_.Replace(write, version);
    }
  }

  // The box of an array that a concatenation is a new version of.
  struct Home {
    Box PlaceOf(int64_t offset, int64_t size) const {
      Box place = box;
      place.Narrow(axis, nullptr, box.starts[axis].offset + offset, size);
      return place;
    }
    bool Holds(const std::optional<Part>& part, int64_t offset, int64_t size) const {
      return part && part->array == array && part->box == PlaceOf(offset, size);
    }

    Instruction* array = nullptr;
    Box box;
    int64_t axis = 0;
  };

  // The one in which most of the parts, and at least half, are where they came from.
  static std::optional<Home> FindHome(const Instruction& whole, DimSpan offsets,
                                      const std::vector<std::optional<Part>>& parts) {
    const int64_t outer = Product(DimSpan(whole.shape().dims()).first(whole.dimensions()[0]));
    const int64_t length = offsets.back();
    std::optional<Home> best;
    int64_t most = (length - 1) / 2;
    for (size_t i = 0, tried = 0; i < parts.size() && tried < kMaxCandidates; ++i) {
      if (!parts[i]) continue;
      ++tried;
      const Box& box = parts[i]->box;
      for (int64_t axis = 0; axis < box.dims.size(); ++axis) {
        const int64_t first = box.starts[axis].offset - offsets[i];
        if (box.starts[axis].index != nullptr || box.sizes[axis] != offsets[i + 1] - offsets[i] ||
            Product(DimSpan(box.sizes).first(axis)) != outer || first < 0 ||
            first + length > box.dims[axis]) {
          continue;
        }
        Home home{parts[i]->array, box, axis};
        home.box.Narrow(axis, nullptr, first, length);
        int64_t kept = 0;
        for (size_t j = 0; j < parts.size(); ++j) {
          const int64_t size = offsets[j + 1] - offsets[j];
          if (home.Holds(parts[j], offsets[j], size)) kept += size;
        }
        if (kept > most) best = home;
        most = std::max(most, kept);
      }
    }
    return best;
  }

  void Rejoin(Instruction* whole) {
    if (!UpdateScope::IsKept(*whole)) return;
    Dims offsets = {0};
    std::vector<std::optional<Part>> parts;
    for (int64_t i = 0; i < whole->operand_count(); ++i) {
      offsets.push_back(offsets.back() + whole->operand(i)->shape().dim(whole->dimensions()[0]));
      parts.push_back(PartOf(whole->operand(i)));
    }
    const std::optional<Home> home = FindHome(*whole, offsets, parts);
    if (!home) return;
    BoxBuilder b(scope_, whole);
    Instruction* version = b.Read(home->array, home->box);
    for (size_t i = 0; i < parts.size(); ++i) {
      const int64_t size = offsets[i + 1] - offsets[i];
      Box place = Box::Whole(home->box.sizes);
      place.Narrow(home->axis, nullptr, offsets[i], size);
      Instruction* next = home->Holds(parts[i], offsets[i], size)
                              ? Apply(parts[i]->updates, version, place)
                              : nullptr;
      if (next == nullptr) {
        next = b.Write(version, whole->operand(i), place);
        Advance(version, next, place);
      }
      version = next;
    }
    scope_.Replace(whole, b.Reshape(version, whole->shape().dims()));
  }

  UpdateScope& scope_;
  absl::flat_hash_map<const Instruction*, Box> views_;    // Those that stand for updated parts.
  absl::flat_hash_map<const Instruction*, Box> written_;  // The most that a new update changes.
};

}  // namespace

void UpdatePartsInPlace(UpdateScope& scope) { PartUpdater(scope).Run(); }

}  // namespace ferry
