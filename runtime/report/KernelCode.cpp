#include "runtime/report/KernelCode.h"

#include "sim/assembly/Disassembler.h"

#include <fmt/format.h>

namespace tpusim {

std::string hashOf(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325; // FNV-1a
  for (char c : text)
    hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

namespace {

using Range = std::pair<size_t, size_t>;

/// The code from `first` up to the next label, or to an exit that no branch
/// passes.
Range straightRange(const std::vector<Instruction> &code, size_t first) {
  size_t reached = first;
  for (size_t index = first; index < code.size(); ++index) {
    const Instruction &instruction = code[index];
    Opcode opcode = instruction.opcode();
    if (opcode == Opcode::Kernel)
      return {first, index};
    if (opcode >= Opcode::Jump && opcode <= Opcode::BranchGe)
      reached = std::max<size_t>(
          reached, instruction.operand(instruction.fieldCount() - 1).value);
    if ((opcode == Opcode::Return || opcode == Opcode::Halt) &&
        index >= reached)
      return {first, index + 1};
  }
  return {first, code.size()};
}

std::vector<Range> rangesFrom(const std::vector<Instruction> &code,
                              size_t first) {
  std::vector<Range> ranges = {straightRange(code, first)};
  bool onlyCalls = true;
  for (size_t i = 0; i < ranges.size(); ++i) {
    for (size_t index = ranges[i].first; index < ranges[i].second; ++index) {
      Opcode opcode = code[index].opcode();
      if (opcode == Opcode::Call) {
        Range callee = straightRange(code, code[index].operand(0).value);
        if (std::ranges::count(ranges, callee) == 0)
          ranges.push_back(callee);
      } else if (i == 0) {
        onlyCalls &= opcode == Opcode::BufferAddress ||
                     opcode == Opcode::ScalarAlu || opcode == Opcode::Halt ||
                     opcode == Opcode::DmaCopy ||
                     opcode == Opcode::SemaphoreWait;
      }
    }
  }
  if (onlyCalls && ranges.size() > 1)
    ranges.erase(ranges.begin());
  return ranges;
}

} // namespace

KernelCode::KernelCode(const Executable &executable) {
  const std::vector<Instruction> &code = executable.code;
  std::vector<std::vector<Range>> rangesOfLabel(executable.kernels.size());
  for (size_t index = 0; index < code.size(); ++index)
    if (code[index].opcode() == Opcode::Kernel)
      std::ranges::copy(
          rangesFrom(code, index + 1),
          std::back_inserter(rangesOfLabel[code[index].operand(0).value]));
  rangesOfLabel.push_back(rangesFrom(code, 0));

  std::map<std::vector<Range>, size_t> known;
  for (const std::vector<Range> &ranges : rangesOfLabel) {
    auto [entry, isNew] = known.emplace(ranges, listings.size());
    listingOfLabel.push_back(entry->second);
    if (!isNew)
      continue;
    std::string &listing = listings.emplace_back();
    for (auto [first, end] : ranges)
      listing += disassembleRange(executable, first, end);
  }
}

void KernelCode::append(const KernelCode &other) {
  for (size_t listing : other.listingOfLabel)
    listingOfLabel.push_back(listings.size() + listing);
  std::ranges::copy(other.listings, std::back_inserter(listings));
}

std::vector<std::string> KernelCode::hashes() const {
  std::vector<std::string> ofListings, ofLabels;
  std::ranges::transform(listings, std::back_inserter(ofListings), hashOf);
  ofLabels.reserve(listingOfLabel.size());
  for (size_t listing : listingOfLabel)
    ofLabels.push_back(ofListings[listing]);
  return ofLabels;
}

} // namespace tpusim
