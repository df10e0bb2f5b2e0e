#include "runtime/device/DeviceMemory.h"

#include "runtime/device/Shards.h"
#include "runtime/tensors/Matching.h"
#include "sim/support/Errors.h"

namespace tpusim {

/// Buffers start far apart, so that an access beyond one finds no other.
static constexpr int64_t addressAlignment = 1LL << 32;
static constexpr int64_t allocationBytes = 512;

bool hasAllValues(const Executable &executable, const NamedTensors &inputs) {
  return std::ranges::all_of(executable.buffers, [&](const Buffer &buffer) {
    return !buffer.isGiven() || buffer.data || inputs.contains(buffer.name);
  });
}

int64_t hbmBytesOf(const Executable &executable) {
  int64_t bytes = 0;
  for (const Buffer &buffer : executable.buffers)
    if (!buffer.onlyAtLoad && !buffer.overwrites)
      bytes = std::min<int64_t>(
          bytes + roundUp(buffer.type.byteSize(), allocationBytes), 1LL << 60);
  return bytes;
}

static std::optional<Tensor> contentsOf(const Executable &executable,
                                        const Buffer &buffer,
                                        const NamedTensors &inputs,
                                        bool computeValues) {
  if (auto input = inputs.find(buffer.name); input != inputs.end())
    return input->second;
  if (buffer.data)
    return Tensor(buffer.wholeType(), buffer.data->bytes, buffer.data->owner);
  if (!computeValues || buffer.overwrites)
    return std::nullopt;
  if (buffer.role == Buffer::Role::Input)
    throw badInput("input '{}' is missing; {}", buffer.name,
                   listInputs(executable));
  if (buffer.role == Buffer::Role::Constant)
    throw badInput("the weight '{}' has no stored values; give it as an "
                   "input, or run timing-only",
                   buffer.name);
  return allocateTensor(buffer.type);
}

void checkCapacity(const Executable &executable, const Target &target,
                   int64_t bytes) {
  if (bytes <= target.hbmBytes())
    return;
  double gib = static_cast<double>(bytes) / 0x1p30;
  int64_t chips = executable.topology.chips();
  if (chips == 1)
    throw badInput(
        "the program needs {:.3f} GiB of HBM, but {} has {} "
        "(hbm.gib); --topology and --auto-shard spread it over chips",
        gib, target.name, target.hbm.gib);
  throw badInput(
      "the program needs {:.3f} GiB of HBM on each of its {} chips, "
      "{:.1f} GiB in all, but {} has {} (hbm.gib); shard more of it, "
      "or take a larger slice",
      gib, chips, gib * static_cast<double>(chips), target.name,
      target.hbm.gib);
}

DeviceMemory::DeviceMemory(const Executable &executable, const Target &target,
                           const NamedTensors &inputs, bool computeValues,
                           std::optional<int64_t> chip)
    : executable(executable), usedBytes(hbmBytesOf(executable)) {
  checkCapacity(executable, target, usedBytes);

  int64_t address = addressAlignment;
  for (const Buffer &buffer : executable.buffers) {
    std::optional<Tensor> &own = contents.emplace_back(
        contentsOf(executable, buffer, inputs, computeValues));
    // Timing can depend only on what fits SMEM.
    if (own && buffer.isGiven() && buffer.isSplit())
      own = chip && (computeValues ||
                     buffer.type.byteSize() <= target.smemBytes())
                ? std::optional(partOf(buffer, *own, *chip))
                : std::nullopt;
    places.push_back({address, contents.back().has_value()});
    address += roundUp(buffer.type.byteSize() + 1, addressAlignment);
    if (!buffer.overwrites)
      continue;
    // The caller's tensor stays as it is.
    if (const std::optional<Tensor> &given = contents[*buffer.overwrites];
        given && computeValues)
      contents.back() = allocateTensor(buffer.type, given->bytes());
  }
}

void markWritable(const Executable &executable, bool atLoad,
                  std::span<Binding> bindings) {
  for (size_t i = 0; i < bindings.size(); ++i) {
    const Buffer &buffer = executable.buffers[i];
    if (buffer.role == Buffer::Role::Scratch ||
        buffer.role == (atLoad ? Buffer::Role::Prepared : Buffer::Role::Output))
      bindings[buffer.overwrites.value_or(i)].writable = true;
  }
}

std::vector<Binding> DeviceMemory::bindings(bool atLoad) const {
  std::vector<Binding> result = places;
  markWritable(executable, atLoad, result);
  return result;
}

void DeviceMemory::mapInto(Hbm &hbm) const {
  for (size_t i = 0; i < places.size(); ++i) {
    const std::optional<Tensor> &tensor = contents[i];
    if (!tensor)
      continue;
    const Buffer &buffer = executable.buffers[i];
    std::span<const std::byte> bytes = tensor->bytes();
    if (buffer.isGiven())
      hbm.mapReadOnly(places[i].address, bytes);
    else // The bytes are our own, and replace those of what they overwrite.
      hbm.mapWritable(places[buffer.overwrites.value_or(i)].address,
                      {const_cast<std::byte *>(bytes.data()), bytes.size()});
  }
}

std::vector<Tensor> DeviceMemory::outputs() const {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < places.size(); ++i) {
    const std::optional<Tensor> &tensor = contents[i];
    if (tensor && executable.buffers[i].role == Buffer::Role::Output)
      tensors.push_back(*tensor);
  }
  return tensors;
}

NamedTensors DeviceMemory::givenTensors() const {
  NamedTensors tensors;
  for (size_t i = 0; i < places.size(); ++i)
    if (contents[i] && executable.buffers[i].isGiven())
      tensors.emplace(executable.buffers[i].name, *contents[i]);
  return tensors;
}

} // namespace tpusim
