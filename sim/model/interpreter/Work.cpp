#include "sim/model/interpreter/Work.h"

namespace tpusim {

VmemSpan VmemSpan::around(std::span<const Region> regions) {
  VmemSpan span;
  for (const Region &region : regions)
    if (region.space == Space::Vmem && !region.empty())
      span = {std::min(span.start, region.start),
              std::max(span.end, region.end)};
  if (regions.size() == 1 && span.start >= 0 && span.start < span.end &&
      span.end < 1 << 30 && regions[0].strides.size() == 1) {
    span.pitch = static_cast<int32_t>(regions[0].strides[0]);
    span.column = static_cast<int32_t>(span.start % span.pitch);
    span.width = static_cast<int32_t>(regions[0].runBytes);
  }
  return span;
}

void WorkTable::clear() {
  ++clearCount;
  entries.clear();
  std::ranges::fill(slots, Slot());
}

const Work &WorkTable::insert(Key key, uint64_t hash, Work work) {
  if (clearsItself && isFull())
    clear();
  if (4 * entries.size() >= slots.size())
    for (const Slot &slot :
         std::exchange(slots, std::vector<Slot>(2 * slots.size())))
      if (slot.work)
        place(slot);
  work.number = entries.size();
  work.serial = ++serials;
  const Entry &entry = entries.emplace_back(
      Entry{{key.begin(), key.end()}, std::make_shared<Work>(std::move(work))});
  place({hash, entry.key.data(), entry.work.get()});
  return *entry.work;
}

void WorkTable::place(const Slot &slot) {
  size_t at = firstSlotOf(slot.hash);
  while (slots[at].work)
    at = (at + 1) & (slots.size() - 1);
  slots[at] = slot;
}

} // namespace tpusim
