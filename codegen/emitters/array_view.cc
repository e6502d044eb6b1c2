#include "ferry/codegen/emitters/array_view.h"

#include <algorithm>

#include "ferry/codegen/kernel_compiler.h"

namespace ferry {

// Positions that differ by a constant share a pointer, and the constant goes in the instruction.
ArrayView::Address ArrayView::AddressOf(const Index& position) const {
  KernelBuilder& b = space_->builder();
  const int width = ByteWidth(type_);
  const int word = std::min(width, 8);
  const int64_t offset = std::max<int64_t>(position.min(), 0);
  const Value base = space_->Emit((position - offset) * (width / word));
  return {b.Advance(pointer_, IntegerOfWidth(8 * word), base), b.Int(Scalar::kI64, offset),
          (position * width).Alignment(kKernelAlignment)};
}

Element ArrayView::Load(const Index& position) const {
  const auto strided = position.AsStrided();
  if (!strided) return GatherElement(type_, pointer_, space_->Emit(position));
  const auto& [first, stride] = *strided;
  if (stride == 0 || stride == 1) {
    const Address address = AddressOf(first);
    return LoadElement(type_, position.lanes(), address.pointer, address.offset, address.alignment);
  }
  Elements lanes;
  for (int64_t lane = 0; lane < position.lanes(); ++lane) {
    lanes.push_back(Load(first + lane * stride));
  }
  return Concatenate(lanes);
}

void ArrayView::Store(const Element& element, const Index& position) const {
  const Element wide = Splat(element, position.lanes());
  const auto strided = position.AsStrided();
  if (strided && (strided->second == 0 || strided->second == 1)) {
    const Address address = AddressOf(strided->first);
    StoreElement(wide, address.pointer, address.offset, address.alignment);
    return;
  }
  const Value positions = space_->Emit(position);
  for (int64_t lane = 0; lane < position.lanes(); ++lane) {
    Store(ExtractLanes(wide, lane), space_->Variable(Extract(positions, lane), position.max() + 1));
  }
}

}  // namespace ferry
