#include "runtime/device/UndoLog.h"

namespace tpusim {

void UndoLog::protect(int64_t address, std::span<std::byte> bytes) {
  tensors[address] = bytes;
}

void UndoLog::save(const Region &region) {
  auto after = tensors.upper_bound(region.start);
  if (region.empty() || after == tensors.begin())
    return;
  auto [address, bytes] = *std::prev(after);
  if (region.end > address + std::ssize(bytes))
    return;
  forEachIndex(region.counts, [&](const Dims &index) {
    int64_t first = region.start - address + index.dot(region.strides);
    for (int64_t at = first - first % pageBytes; at < first + region.runBytes;
         at += pageBytes) {
      std::span page =
          bytes.subspan(at, std::min(pageBytes, std::ssize(bytes) - at));
      pages.try_emplace(page.data(), page.begin(), page.end());
    }
  });
}

void UndoLog::rollBack() {
  for (const auto &[place, contents] : pages)
    std::ranges::copy(contents, place);
  pages.clear();
}

} // namespace tpusim
