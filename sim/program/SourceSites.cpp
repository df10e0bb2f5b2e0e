#include "sim/program/SourceSites.h"

namespace tpusim {

static std::optional<SourceSites::Unit> unitOf(Opcode opcode) {
  switch (opcode) {
  case Opcode::LoadWeights:
  case Opcode::Matmul:
    return SourceSites::Unit::Mxu;
  case Opcode::VectorLoop:
    return SourceSites::Unit::Vector;
  case Opcode::DmaCopy:
  case Opcode::DmaGather:
  case Opcode::DmaScatter:
  case Opcode::SemaphoreWait:
    return SourceSites::Unit::Memory;
  default:
    return std::nullopt;
  }
}

SourceSites::SourceSites(const Executable &executable) {
  const std::vector<Instruction> &code = executable.code;
  std::map<Site, uint32_t> known;
  for (const auto &[index, note] : executable.notes) {
    std::optional<Unit> unit = unitOf(code[index].opcode());
    if (!unit)
      continue;
    Site site = {*unit};
    for (size_t inner = index + 1;
         unit == Unit::Vector && code[inner].opcode() != Opcode::VectorEnd;
         ++inner)
      if (std::string_view line = executable.noteOf(inner);
          !line.empty() && code[inner].opcode() != Opcode::VectorCheck)
        ++site.lines[std::string(line)];
    if (site.lines.empty())
      site.lines[note] = 1;
    auto [entry, isNew] = known.try_emplace(site, sites.size());
    if (isNew)
      sites.push_back(std::move(site));
    numbers[index] = entry->second;
  }
}

} // namespace tpusim
