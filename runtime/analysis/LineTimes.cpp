#include "runtime/analysis/LineTimes.h"

#include <numeric>

namespace tpusim {

void addLineTimes(std::map<std::string, SourceLine> &lines,
                  const KernelLabel &label, const KernelStatistics &counted,
                  const SourceSites &sites) {
  const CyclesBy<Cause> &by = counted.breakdown;
  SourceLine rest = {by[Cause::Mxu], by[Cause::Vector], by[Cause::Dma]};
  rest.other = std::reduce(by.begin(), by.end()) - rest.cycles();
  for (size_t number = 0; number < counted.cyclesAtSites.size(); ++number) {
    const auto &[unit, operationsOfLines] = sites[number];
    int64_t SourceLine::*cause =
        unit == SourceSites::Unit::Mxu      ? &SourceLine::mxu
        : unit == SourceSites::Unit::Vector ? &SourceLine::vector
                                            : &SourceLine::dma;
    Cycle left = counted.cyclesAtSites[number];
    int64_t operationsLeft = 0;
    for (const auto &[source, operations] : operationsOfLines)
      operationsLeft += operations;
    for (const auto &[source, operations] : operationsOfLines) {
      auto cycles = static_cast<Cycle>(static_cast<__int128>(left) *
                                       operations / operationsLeft);
      left -= cycles;
      operationsLeft -= operations;
      rest.*cause -= cycles;
      if (cycles > 0)
        lines[source].*cause += cycles;
    }
  }
  if (rest.cycles() == 0)
    return;
  SourceLine &call =
      lines[label.librarySource.empty() ? label.source : label.librarySource];
  call = {call.mxu + rest.mxu, call.vector + rest.vector, call.dma + rest.dma,
          call.other + rest.other};
}

} // namespace tpusim
