// The syntaxes of a collective's groups of devices.

#include <algorithm>
#include <iterator>
#include <set>

#include "ferry/ir/limits.h"
#include "ferry/ir/text/values.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

bool IsDeviceGrid(DimSpan dims) {
  int64_t devices = 1;
  for (const int64_t size : dims) {
    if (size < 1 || size > kMaxReplicas / devices) return false;
    devices *= size;
  }
  return dims.size() <= kMaxRank;
}

bool IsOrderOf(DimSpan dims, DimSpan order) {
  return IsDeviceGrid(dims) && std::ranges::is_permutation(order, Sequence(std::ssize(dims)));
}

// The ids, laid out as `dims`, transposed by `order`, and cut into groups.
std::vector<Dims> CutGrid(DimSpan dims, DimSpan order, int64_t group_size) {
  const Dims sizes = Permute(dims, order);
  const Dims steps = RowMajorStrides(sizes);
  const Dims strides = Permute(RowMajorStrides(dims), order);
  const int64_t devices = Product(dims);
  std::vector<Dims> groups(devices / group_size);
  for (int64_t i = 0; i < devices; ++i) {
    int64_t id = 0;
    for (size_t d = 0; d < sizes.size(); ++d) id += i / steps[d] % sizes[d] * strides[d];
    groups[i / group_size].push_back(id);
  }
  return groups;
}

// [groups,size]<=[dims]T(order)
std::vector<Dims> ReadIotaGroups(Scanner& in) {
  const int64_t start = in.NextOffset();
  const Dims cut = in.IntegerList("[", "]");
  in.Expect("<=");
  const Dims dims = in.IntegerList("[", "]");
  const Dims order = in.AcceptAdjacent('T') ? in.IntegerList("(", ")") : Sequence(dims.size());
  if (cut.size() == 2 && IsDeviceGrid(cut) && IsOrderOf(dims, order) &&
      Product(cut) == Product(dims)) {
    return CutGrid(dims, order, cut[1]);
  }
  in.Fail(
      in.RangeFrom(start),
      Cat("expected [groups,size]<=[dimensions] with equally many devices on both sides, at most ",
          kMaxReplicas));
  return {};
}

std::string_view ReadAxisName(Scanner& in) {
  in.Expect("'");
  const std::string_view name = in.Word("the name of an axis");
  in.Expect("'");
  return name;
}

// device_ids=(0,2,1,3) or device_ids=([2,2]T(1,0)). Empty unless they are `count` ids.
Dims ReadDeviceIds(Scanner& in, int64_t count) {
  if (!in.AcceptWord("device_ids")) return {};
  in.Expect("=");
  const int64_t start = in.NextOffset();
  in.Expect("(");
  if (in.Peek() != '[') {
    in.Rewind(start);
    const Dims ids = in.IntegerList("(", ")");
    return std::ssize(ids) == count ? ids : Dims();
  }
  const Dims dims = in.IntegerList("[", "]");
  const Dims order = in.AcceptAdjacent('T') ? in.IntegerList("(", ")") : Sequence(dims.size());
  in.Expect(")");
  return IsOrderOf(dims, order) && Product(dims) == count ? CutGrid(dims, order, count)[0] : Dims();
}

// An axis of a mesh, or a part of one. `begin` is the product of the sizes before it, and `end` is
// that times its own size.
struct Span {
  int64_t begin = 0;
  int64_t end = 0;
};

// 'y', or 'y':(2)4 for the middle one of 'y' taken as [2,4,rest]. Empty if the mesh lacks it.
Span ReadAxis(Scanner& in, absl::Span<const std::string_view> names, DimSpan dims) {
  const size_t axis = std::ranges::find(names, ReadAxisName(in)) - names.begin();
  if (axis == names.size()) return {};
  int64_t before = 1, size = dims[axis];
  if (in.Accept(":")) {
    in.Expect("(");
    before = in.Integer();
    in.Expect(")");
    size = in.Integer();
  }
  if (!IsDeviceGrid({before, size}) || dims[axis] % (before * size) != 0) return {};
  before *= Product(dims.first(axis));
  return {before, before * size};
}

// Empty if the spans overlap.
std::vector<Dims> CutAlong(const std::vector<Span>& spans, int64_t devices) {
  std::set<int64_t> cuts = {1, devices};
  for (const Span& span : spans) cuts.insert({span.begin, span.end});
  if (cuts.contains(0)) return {};
  Dims dims, within;
  for (auto cut = std::next(cuts.begin()); cut != cuts.end(); ++cut) {
    if (*cut % *std::prev(cut) != 0) return {};
    dims.push_back(*cut / *std::prev(cut));
  }
  for (const Span& span : spans) {
    for (auto cut = cuts.find(span.begin); *cut < span.end; ++cut) {
      within.push_back(std::distance(cuts.begin(), cut));
    }
  }
  const Dims order = Joined(OtherDims(std::ssize(dims), within), within);
  if (!IsOrderOf(dims, order)) return {};
  return CutGrid(dims, order, Product(Permute(dims, within)));
}

// ['x'=2,'y'=4] {'y'}: the devices of a group differ along the axes in braces. The mesh may list
// its devices after a comma.
std::vector<Dims> ReadMeshGroups(Scanner& in) {
  const int64_t start = in.NextOffset();
  std::vector<std::string_view> names;
  Dims dims;
  in.List("[", "]", [&] {
    names.push_back(ReadAxisName(in));
    in.Expect("=");
    dims.push_back(in.Integer());
  });
  if (IsDeviceGrid(dims)) {
    const int64_t devices = Product(dims);
    const Dims ids = in.Accept(",") ? ReadDeviceIds(in, devices) : Sequence(devices);
    std::vector<Span> spans;
    if (!ids.empty()) in.List("{", "}", [&] { spans.push_back(ReadAxis(in, names, dims)); });
    std::vector<Dims> groups = CutAlong(spans, devices);
    if (!ids.empty() && !groups.empty()) {
      for (Dims& group : groups) group = Permute(ids, group);
      return groups;
    }
  }
  in.Fail(in.RangeFrom(start),
          Cat("expected a mesh of at most ", kMaxReplicas, " devices, and some of its axes"));
  return {};
}

}  // namespace

void GroupsSyntax::Read(Scanner& in, std::vector<Dims>& groups) {
  if (in.Peek() == '[') {
    groups = ReadIotaGroups(in);
  } else if (in.AcceptWord("mesh")) {
    groups = ReadMeshGroups(in);
  } else {
    in.List("{", "}", [&] { groups.push_back(in.IntegerList()); });
  }
}

void GroupsSyntax::Write(const std::vector<Dims>& groups, std::string& out) {
  out += '{';
  for (const Dims& group : groups) {
    if (&group != groups.data()) out += ',';
    PlainSyntax::Write(group, out);
  }
  out += '}';
}

}  // namespace ferry
