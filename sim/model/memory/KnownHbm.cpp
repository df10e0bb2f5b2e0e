#include "sim/model/memory/KnownHbm.h"

#include <algorithm>

namespace tpusim {

/// The entry of `given` whose buffer holds the address, or its end.
static auto findIn(auto &given, int64_t address) {
  auto next = given.upper_bound(address);
  if (next == given.begin())
    return given.end();
  auto entry = std::prev(next);
  return address < entry->first + entry->second.buffer.bytes ? entry
                                                             : given.end();
}

void KnownHbm::add(int64_t address, const Given &buffer, bool isWritable) {
  Entry &entry = given[address] = {buffer};
  if (!isWritable)
    entry.origins.emplace(buffer.origin);
  else if (followsTensors)
    written.set({address, address + buffer.bytes, buffer.origin});
}

OriginMap &KnownHbm::originsAt(int64_t address) {
  auto entry = findIn(given, address);
  return entry != given.end() && entry->second.origins ? *entry->second.origins
                                                       : written;
}

bool KnownHbm::isWithheld(int64_t address) const {
  auto entry = findIn(given, address);
  return entry != given.end() && entry->second.buffer.isWithheld;
}

void KnownHbm::read(int64_t address, std::span<std::byte> values) const {
  while (!values.empty()) {
    int64_t offset = address % pageBytes;
    int64_t bytes = std::min(std::ssize(values), pageBytes - offset);
    if (auto page = pages.find(address / pageBytes); page != pages.end()) {
      std::copy_n(page->second.data() + offset, bytes, values.data());
    } else if (auto entry = findIn(given, address);
               entry != given.end() && entry->second.buffer.values) {
      const Given &buffer = entry->second.buffer;
      int64_t start = address - entry->first;
      std::copy_n(buffer.values + start, std::min(bytes, buffer.bytes - start),
                  values.data());
    }
    address += bytes;
    values = values.subspan(bytes);
  }
}

void KnownHbm::write(int64_t address, std::span<const std::byte> values) {
  while (!values.empty()) {
    int64_t number = address / pageBytes, offset = address % pageBytes;
    int64_t bytes = std::min(std::ssize(values), pageBytes - offset);
    if (!pages.contains(number)) {
      // The rest of the page keeps what a donated buffer held.
      std::array<std::byte, pageBytes> page{};
      read(number * pageBytes, page);
      pages.emplace(number, page);
    }
    std::copy_n(values.data(), bytes, pages[number].data() + offset);
    address += bytes;
    values = values.subspan(bytes);
  }
}

} // namespace tpusim
