#include "runtime/report/Waveform.h"

#include "sim/support/Files.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

namespace tpusim {
namespace {

/// SystemC's own writer would neither report a full disk nor replace the file
/// atomically, and it polls every variable at every step.
class Waveform final : public FirstChipReport {
public:
  Waveform(const Target &target, const std::filesystem::path &path)
      : picosecondsPerCycle(1e6 / target.clockMhz), file(path) {
    std::string header = "$comment States:";
    for (size_t state = 0; state < std::size(unitStateNames); ++state)
      header += fmt::format(" {}={}", state, unitStateNames[state]);
    header += " $end\n$timescale 1 ps $end\n$scope module core $end\n"
              "$var integer 32 k kernel $end\n";
    std::string initial = "#0\n$dumpvars\nbx k\n";
    std::vector<Unit> units = unitsOf(target);
    for (size_t unit = 0; unit < units.size(); ++unit) {
      header += fmt::format("$var wire 1 u{0} {1}_busy $end\n"
                            "$var wire 4 s{0} {1}_state [3:0] $end\n",
                            unit, units[unit].name);
      initial += valuesOf(unit, UnitState::Idle);
    }
    file.write(header + "$upscope $end\n$enddefinitions $end\n" + initial +
               "$end\n");
  }

  void stateChanged(size_t unit, UnitState state, Cycle now) override {
    advanceTo(now);
    file.write(valuesOf(unit, state));
  }

  void kernelEntered(size_t label, Cycle now) override {
    advanceTo(now);
    file.write(fmt::format("b{:b} k\n", label));
  }

  void finished(Cycle now) override { advanceTo(now); }
  void complete(const Counters & /*counters*/) override { file.commit(); }

private:
  static std::string valuesOf(size_t unit, UnitState state) {
    return fmt::format("{1:d}u{0}\nb{2:b} s{0}\n", unit,
                       state == UnitState::Busy, static_cast<int>(state));
  }

  void advanceTo(Cycle now) {
    if (now > std::exchange(written, now))
      file.write(fmt::format("#{}\n", std::llround(static_cast<double>(now) *
                                                   picosecondsPerCycle)));
  }

  double picosecondsPerCycle;
  AtomicFile file;
  Cycle written = 0;
};

} // namespace

std::unique_ptr<Report> createWaveform(const Target &target,
                                       const std::filesystem::path &path) {
  return std::make_unique<Waveform>(target, path);
}

} // namespace tpusim
