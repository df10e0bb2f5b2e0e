#include "sim/model/interpreter/AccessChecker.h"

#include "sim/assembly/Disassembler.h"
#include "sim/support/Errors.h"

namespace tpusim {

AccessChecker::AccessChecker(const Launch &launch, int64_t hostBytes)
    : launch(launch), hostBytes(hostBytes) {
  for (size_t i = 0; i < launch.bindings.size(); ++i)
    if (!launch.executable->buffers[i].overwrites)
      buffers.emplace(launch.bindings[i].address, i);
}

void AccessChecker::promise(Promise made) {
  VmemSpan reads = VmemSpan::around(made.owned.reads);
  VmemSpan writes = VmemSpan::around(made.owned.writes);
  ownedInVmem.push_back(
      {std::min(reads.start, writes.start), std::max(reads.end, writes.end)});
  promises.push_back(std::move(made));
}

int64_t AccessChecker::consume(int64_t semaphore, int64_t count) {
  int64_t left = count;
  for (int64_t i = 0; i < std::ssize(promises) && left > 0; ++i) {
    if (promises[i].semaphore != semaphore)
      continue;
    int64_t taken = std::min(left, promises[i].amount);
    left -= taken;
    if ((promises[i].amount -= taken) == 0) {
      promises.erase(promises.begin() + i);
      ownedInVmem.erase(ownedInVmem.begin() + i--);
    }
  }
  return count - left;
}

std::optional<size_t> AccessChecker::bufferAt(int64_t address) const {
  auto after = buffers.upper_bound(address);
  if (after == buffers.begin())
    return std::nullopt;
  return std::prev(after)->second;
}

std::string AccessChecker::describe(const Region &region) const {
  std::string text =
      fmt::format("{} address {:#x} to {:#x}", nameOf(region.space),
                  region.start, region.end);
  if (region.space != Space::Hbm)
    return text;
  std::optional<size_t> index = bufferAt(region.start);
  if (!index)
    return text + ", in no buffer";
  const Buffer &buffer = launch.executable->buffers[*index];
  int64_t base = launch.bindings[*index].address;
  return fmt::format("{} (bytes {} to {} of '{}', which has {})", text,
                     region.start - base, region.end - base, buffer.name,
                     buffer.type.byteSize());
}

void AccessChecker::checkBounds(const Region &region, bool write) const {
  if (region.empty())
    return;
  const Executable &executable = *launch.executable;
  std::string_view verb = write ? "write" : "read";
  if (region.space != Space::Hbm) {
    int64_t size = region.space == Space::Vmem   ? executable.target.vmemBytes()
                   : region.space == Space::Host ? hostBytes
                   : region.space == Space::Cmem
                       ? executable.target.cmemBytes()
                       : executable.target.smemBytes();
    if (region.start < 0 || region.end > size)
      throw fault("out-of-range {} of {}, where {} ends at {:#x}", verb,
                  describe(region), nameOf(region.space), size);
    return;
  }
  std::optional<size_t> index = bufferAt(region.start);
  if (!index || region.end > launch.bindings[*index].address +
                                 executable.buffers[*index].type.byteSize())
    throw fault("out-of-range {} of {}", verb, describe(region));
  if (write && !launch.bindings[*index].writable)
    throw fault("write to the read-only {}", describe(region));
}

void AccessChecker::check(const Region &region, bool write) const {
  checkBounds(region, write);
  auto touches = [&](const Region &owned) { return overlaps(owned, region); };
  for (const Promise &promise : promises)
    if (std::ranges::any_of(promise.owned.writes, touches) ||
        (write && std::ranges::any_of(promise.owned.reads, touches)))
      throw fault("DMA race on {}, which the transfer of {} owns "
                  "until a wait on semaphore {}; that wait is missing\n  "
                  "instruction {}: {}",
                  describe(region),
                  nameInstruction(*launch.executable, promise.instruction),
                  promise.semaphore, promise.instruction,
                  disassemble(*launch.executable, promise.instruction));
}

void AccessChecker::check(const Footprint &footprint) const {
  for (const Region &region : footprint.reads)
    check(region, /*write=*/false);
  for (const Region &region : footprint.writes)
    check(region, /*write=*/true);
}

Error missingWait(const Executable &executable, std::string_view what,
                  size_t instruction, int64_t semaphore) {
  return fault("the {} of {} has had no wait on semaphore {}; that wait is "
               "missing",
               what, nameInstruction(executable, instruction), semaphore);
}

} // namespace tpusim
