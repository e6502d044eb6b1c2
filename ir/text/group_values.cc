// The syntaxes of a collective's groups of devices.

#include <algorithm>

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

// ['x'=2,'y'=4] {'y'}: the devices of a group differ along the axes in braces.
std::vector<Dims> ReadMeshGroups(Scanner& in) {
  const int64_t start = in.NextOffset();
  std::vector<std::string_view> names;
  Dims dims;
  in.List("[", "]", [&] {
    names.push_back(ReadAxisName(in));
    in.Expect("=");
    dims.push_back(in.Integer());
  });
  Dims within;
  if (IsDeviceGrid(dims)) {
    in.List("{", "}",
            [&] { within.push_back(std::ranges::find(names, ReadAxisName(in)) - names.begin()); });
    Dims order = OtherDims(std::ssize(dims), within);
    order.insert(order.end(), within.begin(), within.end());
    if (IsOrderOf(dims, order)) return CutGrid(dims, order, Product(Permute(dims, within)));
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
