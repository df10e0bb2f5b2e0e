#include "runtime/report/Trace.h"

#include "sim/assembly/Disassembler.h"
#include "sim/support/Text.h"

#include <fmt/format.h>

#include <cmath>
#include <list>
#include <utility>

namespace tpusim {
namespace {

using Detail = RunOptions::Trace::Detail;

/// One process of the trace. That of a chip's first core has the links too.
class CoreTrace final : public Observer {
public:
  CoreTrace(const Executable &executable, const Target &target,
            const RunOptions::Trace &options, AtomicFile &file, int64_t chip,
            int64_t core)
      : executable(executable), target(target), options(options), file(file),
        process(chip * executable.cores + core + 1), units(unitsOf(target)),
        tracks(units.size()), label(executable.kernels.size()) {
    std::string name = target.name;
    if (executable.topology.chips() > 1)
      name += fmt::format(" chip {}", chip);
    if (executable.cores > 1)
      name += fmt::format(" core {}", core);
    file.write(fmt::format(
        R"({}{{"ph":"M","pid":{},"name":"process_name","args":{{"name":{}}}}})",
        process == 1 ? "\n" : ",\n", process, quoteJson(name)));
    for (int link = 0; link < linkCount; ++link)
      if (core == 0 && hasLink(executable.topology, chip, link) &&
          options.detail != Detail::Kernels)
        nameTrack(trackOf(units.size()) + link,
                  "link " + nameOfLink(executable.topology, chip, link));
    nameTrack(kernelTrack, "kernels");
    for (size_t unit = 0;
         unit < units.size() && options.detail != Detail::Kernels; ++unit) {
      const auto &[kind, unitName] = units[unit];
      nameTrack(trackOf(unit), unitName);
      if (options.detail != Detail::Instructions || kind == UnitKind::Scalar ||
          kind == UnitKind::Hbm)
        continue;
      nameTrack(trackOf(unit) + 1, unitName + " instructions");
      if (kind == UnitKind::Mxu)
        nameTrack(trackOf(unit) + 2, unitName + " weight loads");
    }
  }

  void stateChanged(size_t unit, UnitState state, Cycle now) override {
    if (options.detail == Detail::Kernels)
      return;
    Track &track = tracks[unit];
    track.pending[track.state] += now - std::exchange(track.since, now);
    track.state = state;
    if (now - track.pendingFrom >= std::max<Cycle>(options.resolutionCycles, 1))
      settle(unit);
  }

  void kernelEntered(size_t next, Cycle now) override {
    if (label < executable.kernels.size())
      endKernel(now);
    label = next;
  }

  void instructionIssued(size_t unit, size_t index, Cycle from,
                         Cycle to) override {
    if (options.detail != Detail::Instructions)
      return;
    const Instruction &instruction = executable.code[index];
    writeSlice(trackOf(unit) +
                   (instruction.opcode() == Opcode::LoadWeights ? 2 : 1),
               instruction.info().mnemonic, from, to,
               fmt::format(R"("instruction":{},"text":{})", index,
                           quoteJson(disassemble(executable, index))));
  }

  void finished(Cycle now) override {
    endKernel(now);
    for (size_t unit = 0; unit < units.size(); ++unit) {
      stateChanged(unit, UnitState::Idle, now);
      settle(unit);
      writeShown(unit);
    }
  }

  void linkBooked(int link, Cycle from, Cycle to) override {
    if (from > links[link].second + options.resolutionCycles) {
      writeLink(link);
      links[link].first = from;
    }
    links[link].second = to;
  }

  /// A chip passes packets on after its program has ended.
  void endLinks() {
    for (int link = 0; link < linkCount; ++link)
      writeLink(link);
  }

private:
  static constexpr size_t kernelTrack = 1;

  /// States gather in `pending` until they span the resolution. The longest
  /// then stands for them all, and joins the slice before it if that is the
  /// same.
  struct Track {
    UnitState state = UnitState::Idle;
    Cycle since = 0;
    CyclesBy<UnitState> pending{};
    Cycle pendingFrom = 0;
    UnitState shown = UnitState::Idle;
    Cycle shownFrom = 0;
  };

  static size_t trackOf(size_t unit) { return kernelTrack + 1 + 3 * unit; }

  void settle(size_t unit) {
    Track &track = tracks[unit];
    if (track.since == track.pendingFrom)
      return;
    auto longest = static_cast<UnitState>(
        std::ranges::max_element(track.pending) - track.pending.begin());
    if (longest != track.shown) {
      writeShown(unit);
      track.shown = longest;
      track.shownFrom = track.pendingFrom;
    }
    track.pending = {};
    track.pendingFrom = track.since;
  }

  void writeShown(size_t unit) {
    const Track &track = tracks[unit];
    if (track.shown == UnitState::Idle)
      return;
    writeSlice(trackOf(unit),
               track.shown == UnitState::Busy
                   ? "busy"
                   : fmt::format("stall: {}", nameOf(track.shown)),
               track.shownFrom, track.pendingFrom, "");
  }

  void writeLink(int link) {
    if (auto [from, to] = links[link];
        to > from && options.detail != Detail::Kernels)
      writeSlice(trackOf(units.size()) + link, "busy", from, to, "");
  }

  void endKernel(Cycle now) {
    const KernelLabel &kernel = executable.labelOf(label);
    writeSlice(kernelTrack, kernel.name, kernelStart, now,
               fmt::format(R"("source":{},"module":{},"blocks":{},"cycles":{})",
                           quoteJson(kernel.source), quoteJson(kernel.module),
                           quoteJson(kernel.blocks), now - kernelStart));
    kernelStart = now;
  }

  void nameTrack(size_t track, std::string_view name) {
    file.write(fmt::format(
        ",\n"
        R"({{"ph":"M","pid":{2},"tid":{0},"name":"thread_name","args":{{"name":"{1}"}}}},)"
        R"({{"ph":"M","pid":{2},"tid":{0},"name":"thread_sort_index","args":{{"sort_index":{0}}}}})",
        track, name, process));
  }

  /// Viewers keep whole nanoseconds. Both ends are rounded to them first, so
  /// that neighbouring slices never overlap.
  void writeSlice(size_t track, std::string_view name, Cycle from, Cycle to,
                  std::string_view arguments) {
    auto nanoseconds = [&](Cycle cycle) {
      return std::round(static_cast<double>(cycle) * 1e3 / target.clockMhz);
    };
    double start = nanoseconds(from);
    file.write(fmt::format(
        ",\n"
        R"({{"ph":"X","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"name":{}{}}})",
        process, track, start / 1e3, (nanoseconds(to) - start) / 1e3,
        quoteJson(name),
        arguments.empty() ? "" : fmt::format(R"(,"args":{{{}}})", arguments)));
  }

  const Executable &executable;
  const Target &target;
  const RunOptions::Trace &options;
  AtomicFile &file;
  int64_t process;
  /// For each link, the latest span in which it was busy.
  std::array<std::pair<Cycle, Cycle>, linkCount> links{};
  std::vector<Unit> units;
  std::vector<Track> tracks;
  size_t label;
  Cycle kernelStart = 0;
};

class Trace final : public Report {
public:
  Trace(const Executable &executable, const Target &target,
        RunOptions::Trace options)
      : executable(executable), target(target), options(std::move(options)),
        file(this->options.path) {
    file.write(R"({"displayTimeUnit":"ns","traceEvents":[)");
  }

  Observer *observerOf(int64_t chip, int64_t core) override {
    return &cores.emplace_back(executable, target, options, file, chip, core);
  }

  void complete(const Counters & /*counters*/) override {
    for (CoreTrace &core : cores)
      core.endLinks();
    file.write("\n]}\n");
    file.commit();
  }

private:
  const Executable &executable;
  const Target &target;
  RunOptions::Trace options;
  AtomicFile file;
  std::list<CoreTrace> cores;
};

} // namespace

std::unique_ptr<Report> createTrace(const Executable &executable,
                                    const Target &target,
                                    const RunOptions::Trace &options) {
  return std::make_unique<Trace>(executable, target, options);
}

} // namespace tpusim
