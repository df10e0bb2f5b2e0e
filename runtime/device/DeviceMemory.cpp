#include "runtime/device/DeviceMemory.h"

#include "runtime/device/Shards.h"
#include "runtime/tensors/Matching.h"
#include "sim/support/Errors.h"
#include "sim/support/Text.h"

#include <utility>

namespace tpusim {

void DeviceMemory::requireRoom(int64_t bytes, std::string_view what) const {
  if (bytes <= 0 || bytes <= use.capacityBytes - use.usedBytes)
    return;
  throw OutOfMemory(fmt::format(
      "out of simulated HBM: {} needs {} more{}, but {} of {} is in use "
      "(hbm.gib)",
      what, spellBytes(bytes), chips > 1 ? " on each chip" : "",
      spellBytes(use.usedBytes), spellBytes(use.capacityBytes)));
}

Allocation::Allocation(std::shared_ptr<DeviceMemory> owner,
                       const TensorType &type, std::optional<Tensor> values,
                       bool ownsValues)
    : memory(std::move(owner)), chipLayout{.type = type}, placed(false),
      whole(std::move(values)), ownsWhole(ownsValues),
      windowBytes(roundUp(type.byteSize() + 1, DeviceMemory::windowAlignment)) {
  std::scoped_lock lock(memory->mutex);
  placed = memory->chips == 1;
  contentsVersion = memory->nextVersion++;
  std::vector<int64_t> &free = memory->freeWindows[windowBytes];
  if (free.empty())
    free.push_back(
        std::exchange(memory->nextAddress, memory->nextAddress + windowBytes));
  firstAddress = free.back();
  free.pop_back();
}

Allocation::Allocation(std::shared_ptr<Allocation> aliased, int64_t offsetBytes,
                       const TensorType &type)
    : Allocation(aliased->memory, type) {
  base = std::move(aliased);
  placed = true;
  if (base->hasValues())
    whole = viewOf(base->gather(), offsetBytes, type);
}

Allocation::~Allocation() {
  std::scoped_lock lock(memory->mutex);
  charge(0);
  memory->freeWindows[windowBytes].push_back(firstAddress);
}

void Allocation::charge(int64_t bytes) {
  MemoryUse &use = memory->use;
  use.usedBytes += bytes - std::exchange(chargedBytes, bytes);
  use.peakBytes = std::max(use.peakBytes, use.usedBytes);
}

int64_t Allocation::growthAs(const Buffer &declared) const {
  // A weight that only the load entry reads streams through HBM, unless it is a
  // buffer that the caller has put there.
  if (base || (declared.onlyAtLoad && chargedBytes == 0))
    return 0;
  return DeviceMemory::roomFor(declared.type.byteSize()) - chargedBytes;
}

void Allocation::place(const Buffer &declared) {
  std::scoped_lock lock(memory->mutex);
  if (!std::exchange(placed, true))
    chipLayout = {.type = declared.type, .sharding = declared.sharding};
  charge(chargedBytes + growthAs(declared));
}

void Allocation::unplace() {
  std::scoped_lock lock(memory->mutex);
  if (!parts.empty()) {
    whole = gather();
    ownsWhole = true;
    parts.clear();
  }
  chipLayout = {.type = chipLayout.wholeType()};
  placed = memory->chips == 1;
  charge(DeviceMemory::roomFor(
      ceilDiv(chipLayout.type.byteSize(), memory->chips)));
}

void Allocation::cut() {
  std::scoped_lock lock(memory->mutex);
  if (!whole || !chipLayout.isSplit())
    return;
  std::vector<Tensor> ofChips;
  ofChips.reserve(memory->chips);
  for (int64_t chip = 0; chip < memory->chips; ++chip)
    ofChips.push_back(partOf(chipLayout, *whole, chip));
  parts = std::move(ofChips);
  whole.reset();
}

void Allocation::makeWritable(int64_t chips) {
  std::scoped_lock lock(memory->mutex);
  cut();
  if (whole)
    parts = {ownsWhole ? *whole
                       : allocateTensor(chipLayout.type, whole->bytes())};
  whole.reset();
  while (std::ssize(parts) < chips)
    parts.push_back(allocateTensor(chipLayout.type, parts.front().bytes()));
  parts.erase(parts.begin() + chips, parts.end());
}

void Allocation::clear(int64_t chips) {
  std::scoped_lock lock(memory->mutex);
  whole.reset();
  parts.clear();
  while (std::ssize(parts) < chips)
    parts.push_back(allocateTensor(chipLayout.type));
}

void Allocation::become(const Buffer &output) {
  std::scoped_lock lock(memory->mutex);
  chipLayout = {.type = output.type, .sharding = output.sharding};
  for (Tensor &part : parts)
    part = viewOf(part, 0, output.type);
  contentsVersion = memory->nextVersion++;
}

std::optional<Tensor> Allocation::partOn(int64_t chip) const {
  if (!parts.empty())
    return parts[chip % parts.size()];
  return chipLayout.isSplit() ? std::nullopt : whole;
}

Tensor Allocation::gather() const {
  return whole ? *whole : joinParts(chipLayout, parts);
}

BufferState::BufferState(std::shared_ptr<DeviceMemory> owner,
                         std::shared_ptr<Allocation> contents)
    : memory(std::move(owner)), type(contents->layout().wholeType()),
      allocation(std::move(contents)) {
  std::scoped_lock lock(memory->mutex);
  memory->buffers.insert(this);
}

BufferState::~BufferState() {
  std::scoped_lock lock(memory->mutex);
  memory->buffers.erase(this);
}

Allocation &BufferState::contents() const {
  if (!allocation)
    throw badInput("the buffer {} was donated as '{}' to a launch, which "
                   "overwrote it; use that launch's output instead",
                   type.str(), donatedAs);
  return *allocation;
}

DeviceBuffer::DeviceBuffer(std::shared_ptr<BufferState> shared)
    : state(std::move(shared)), tensorType(state->type) {}

bool DeviceBuffer::isView() const {
  return offsetBytes != 0 || tensorType != state->type;
}

Tensor DeviceBuffer::share() const {
  std::scoped_lock lock(state->memory->mutex);
  if (!state->contents().hasValues())
    throw badInput("the buffer {} has no values; it is only for timing",
                   tensorType.str());
  return viewOf(state->contents().gather(), offsetBytes, tensorType);
}

Tensor DeviceBuffer::get() const {
  std::scoped_lock lock(state->memory->mutex);
  return allocateTensor(tensorType, share().bytes());
}

DeviceBuffer DeviceBuffer::view(int64_t offset, TensorType type) const {
  if (offset < 0 || offset > tensorType.byteSize() - type.byteSize())
    throw badInput("{} at byte {} does not lie within the buffer {}",
                   type.str(), offset, tensorType.str());
  DeviceBuffer part = *this;
  part.offsetBytes += offset;
  part.tensorType = std::move(type);
  return part;
}

/// Remembers the answer, so that tied weights are not compared at each launch.
bool haveSameValues(const DeviceBuffer &a, const DeviceBuffer &b) {
  std::scoped_lock lock(a.state->memory->mutex);
  bool areWhole = !a.isView() && !b.isView();
  if (areWhole && (a.state == b.state || a.state->twin.lock() == b.state))
    return true;
  bool aHasValues = a.state->contents().hasValues();
  if (aHasValues != b.state->contents().hasValues() ||
      (aHasValues && !haveSameValues(a.share(), b.share())))
    return false;
  if (areWhole)
    a.state->twin = b.state;
  return true;
}

} // namespace tpusim
