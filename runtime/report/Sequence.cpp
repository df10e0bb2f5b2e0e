#include "runtime/report/Sequence.h"

#include "runtime/report/Tally.h"
#include "sim/support/Errors.h"
#include "sim/target/TargetFile.h"

#include <set>
#include <utility>

namespace tpusim {

Sequence::Sequence(const std::vector<const Executable *> &programs) {
  if (programs.empty())
    throw badInput("a sequence needs at least one program");
  joined.target = programs.front()->target;
  for (const Executable *program : programs)
    if (program->topology.chips() > 1)
      joined.topology = program->topology;
  bool hasSeveral = std::set(programs.begin(), programs.end()).size() > 1;
  for (const Executable *program : programs)
    if (!offsets.contains(program))
      append(*program, hasSeveral);
  KernelStatistics nothing;
  nothing.units.resize(unitsOf(joined.target).size());
  for (int64_t chip = 0; chip < joined.topology.chips(); ++chip) {
    total.standIns.push_back(chip);
    total.simulated.push_back({ChipStatistics(
        joined.cores, CoreStatistics(joined.kernels.size() + 1, nothing))});
  }
}

void Sequence::append(const Executable &program, bool isOneOfSeveral) {
  if (printTarget(program.target) != printTarget(joined.target) ||
      (program.topology.chips() > 1 && program.topology != joined.topology))
    throw badInput(
        "the programs of a sequence must share one target and topology");
  Offsets first = {joined.code.size(), joined.buffers.size(),
                   joined.kernels.size()};
  offsets[&program] = first;
  joined.cores = std::max(joined.cores, program.cores);
  // Each has its scratch only while it runs, so none counts towards the peak.
  for (const Buffer &buffer : program.buffers)
    joined.buffers.push_back({buffer.name, Buffer::Role::Input, buffer.type});
  for (size_t label = 0; label <= program.kernels.size(); ++label) {
    KernelLabel &kernel = joined.kernels.emplace_back(program.labelOf(label));
    if (isOneOfSeveral)
      kernel.name = fmt::format("{}:{}", offsets.size(), kernel.name);
  }
  for (Instruction instruction : program.code) {
    for (int i = 0; i < instruction.fieldCount(); ++i) {
      FieldKind kind = instruction.info().fields[i].kind;
      size_t offset = kind == FieldKind::Label    ? first.code
                      : kind == FieldKind::Buffer ? first.buffers
                      : kind == FieldKind::Kernel ? first.labels
                                                  : 0;
      if (offset > 0)
        instruction.operand(i).value += static_cast<int64_t>(offset);
    }
    joined.code.push_back(instruction);
  }
}

void Sequence::begin(const Executable *program) {
  current = offsets.at(program);
  hasEntered = false;
  if (program->kernels.empty())
    kernelEntered(0, 0);
}

void Sequence::end(const PodStatistics &counted) {
  for (size_t chip = 0; chip < total.simulated.size(); ++chip) {
    auto &[sums, bytes] = total.simulated[chip];
    // A program for one chip is one that all run alike.
    const auto &[cores, sent] =
        counted.simulated[counted.standIns[chip % counted.standIns.size()]];
    std::ranges::transform(bytes, sent, bytes.begin(), std::plus());
    for (size_t core = 0; core < cores.size(); ++core) {
      for (size_t label = 0; label < cores[core].size(); ++label) {
        KernelStatistics &kernel = sums[core][current.labels + label];
        kernel = sumOf({kernel, cores[core][label]});
      }
    }
  }
}

void Sequence::complete(const Counters &counters) {
  for (const std::unique_ptr<Report> &report : reports) {
    report->finished(start);
    report->complete(counters);
  }
}

void Sequence::stateChanged(size_t unit, UnitState state, Cycle now) {
  for (const std::unique_ptr<Report> &report : reports)
    report->stateChanged(unit, state, start + now);
}

/// A launch's own cycles belong to its first kernel.
void Sequence::kernelEntered(size_t label, Cycle now) {
  Cycle from = std::exchange(hasEntered, true) ? start + now : start;
  for (const std::unique_ptr<Report> &report : reports)
    report->kernelEntered(current.labels + label, from);
}

void Sequence::instructionIssued(size_t unit, size_t instruction, Cycle from,
                                 Cycle to) {
  for (const std::unique_ptr<Report> &report : reports)
    report->instructionIssued(unit, current.code + instruction, start + from,
                              start + to);
}

void Sequence::linkBooked(int link, Cycle from, Cycle to) {
  for (const std::unique_ptr<Report> &report : reports)
    report->linkBooked(link, start + from, start + to);
}

void Sequence::finished(Cycle now) {
  for (size_t unit = 0; unit < unitsOf(joined.target).size(); ++unit)
    stateChanged(unit, UnitState::Idle, now);
  start += now;
}

} // namespace tpusim
