#include "runtime/report/Waveform.h"

#include "sim/support/Files.h"

#include <fmt/format.h>

#include <cmath>
#include <deque>
#include <utility>

namespace tpusim {
namespace {

/// SystemC's own writer would neither report a full disk nor replace the file
/// atomically, and it polls every variable at every step.
class Waveform final : public Report {
public:
  Waveform(const Target &target, int64_t coreCount,
           const std::filesystem::path &path)
      : picosecondsPerCycle(1e6 / target.clockMhz), file(path) {
    std::string header = "$comment States:";
    for (size_t state = 0; state < std::size(unitStateNames); ++state)
      header += fmt::format(" {}={}", state, unitStateNames[state]);
    header += " $end\n$timescale 1 ps $end\n";
    std::string initial = "#0\n$dumpvars\n";
    std::vector<Unit> units = unitsOf(target);
    for (int64_t core = 0; core < coreCount; ++core) {
      const Scope &scope =
          scopes.emplace_back(*this, coreCount > 1 ? std::to_string(core) : "",
                              core * units.size());
      header += fmt::format("$scope module core{0} $end\n"
                            "$var integer 32 k{0} kernel $end\n",
                            scope.suffix);
      initial += fmt::format("bx k{}\n", scope.suffix);
      for (size_t unit = 0; unit < units.size(); ++unit) {
        header += fmt::format("$var wire 1 u{0} {1}_busy $end\n"
                              "$var wire 4 s{0} {1}_state [3:0] $end\n",
                              scope.firstUnit + unit, units[unit].name);
        initial += valuesOf(scope.firstUnit + unit, UnitState::Idle);
      }
      header += "$upscope $end\n";
    }
    file.write(header + "$enddefinitions $end\n" + initial + "$end\n");
  }

  Observer *observerOf(int64_t chip, int64_t core) override {
    return chip == 0 ? &scopes[core] : nullptr;
  }

  void complete(const Counters & /*counters*/) override { file.commit(); }

private:
  /// The signals of one core. All cores report in the order of one clock.
  struct Scope final : Observer {
    Scope(Waveform &dump, std::string suffix, size_t firstUnit)
        : dump(dump), suffix(std::move(suffix)), firstUnit(firstUnit) {}

    void stateChanged(size_t unit, UnitState state, Cycle now) override {
      dump.advanceTo(now);
      dump.file.write(valuesOf(firstUnit + unit, state));
    }

    void kernelEntered(size_t label, Cycle now) override {
      dump.advanceTo(now);
      dump.file.write(fmt::format("b{:b} k{}\n", label, suffix));
    }

    void finished(Cycle now) override { dump.advanceTo(now); }

    Waveform &dump;
    std::string suffix;
    size_t firstUnit;
  };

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
  std::deque<Scope> scopes;
};

} // namespace

std::unique_ptr<Report> createWaveform(const Target &target, int64_t cores,
                                       const std::filesystem::path &path) {
  return std::make_unique<Waveform>(target, cores, path);
}

} // namespace tpusim
