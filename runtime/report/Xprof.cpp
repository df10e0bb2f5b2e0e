/// Writes the protocol buffer XSpace. Its fields, and the names of its planes,
/// lines and statistics, are those of xplane.proto and xplane_schema.cc in
/// OpenXLA's TSL, and of op_metrics.proto in XProf.

#include "runtime/report/Xprof.h"

#include "sim/cost/MatrixUnitSpec.h"
#include "sim/support/Errors.h"
#include "sim/support/Text.h"

#include <fmt/chrono.h>
#include <protozero/pbf_writer.hpp>

#include <cmath>
#include <deque>
#include <unordered_map>

namespace tpusim {
namespace {

namespace fs = std::filesystem;
using protozero::pbf_writer;

/// With more, XProf's streaming trace viewer drops events that start together.
constexpr size_t mostPlanes = 16;
constexpr int64_t programId = 1;

enum SpaceField : uint8_t { Planes = 1 };
enum PlaneField : uint8_t {
  Lines = 3,
  EventMetadata,
  StatMetadata,
  PlaneStats
};
/// Planes, lines and both kinds of metadata start with these.
enum SharedField : uint8_t { Id = 1, Name };
enum MapField : uint8_t { Key = 1, Value };
enum LineField : uint8_t { Events = 4 };
enum EventField : uint8_t { MetadataId = 1, OffsetPs, DurationPs };
enum EventMetadataField : uint8_t { EventStats = 5 };
enum StatField : uint8_t { StatId = 1, Real, Integer = 4, Text, Bytes };

/// In a scope or a file's name, XProf takes a colon for the end.
std::string withoutColons(std::string_view name) {
  std::string text = printable(name);
  std::ranges::replace(text, ':', '_');
  return text;
}

/// One core, which XProf shows as a device.
class Plane {
public:
  Plane(std::string &bytes, int64_t number, double clockMhz)
      : space(bytes), plane(space, Planes), clockMhz(clockMhz) {
    plane.add_int64(Id, number);
    plane.add_string(Name, fmt::format("/device:TPU:{}", number));
  }

  void describeChip(const Target &target) {
    auto cores = real(target.cores);
    stat(plane, PlaneStats, "device_type_string")
        .add_string(Text, printable(target.name));
    stat(plane, PlaneStats, "peak_teraflops_per_second")
        .add_double(Real, 2e-6 * clockMhz *
                              real(MatrixUnitSpec(target).peakMacsPerCycle()) /
                              cores);
    stat(plane, PlaneStats, "peak_hbm_bw_gigabytes_per_second")
        .add_double(Real, target.hbm.gbPerS / cores);
    for (const char *name : {"peak_sram_rd_bw_gigabytes_per_second",
                             "peak_vmem_rd_bw_gigabytes_per_second"})
      stat(plane, PlaneStats, name)
          .add_double(Real,
                      real(target.vmem.readBytesPerCycle) * clockMhz / 1e3);
    for (const char *name : {"peak_sram_wr_bw_gigabytes_per_second",
                             "peak_vmem_wr_bw_gigabytes_per_second"})
      stat(plane, PlaneStats, name)
          .add_double(Real,
                      real(target.vmem.writeBytesPerCycle) * clockMhz / 1e3);
  }

  /// `fill` adds the statistics.
  void describeEvent(int64_t id, std::string_view name, auto fill) {
    pbf_writer entry(plane, EventMetadata);
    entry.add_int64(Key, id);
    pbf_writer metadata(entry, Value);
    metadata.add_int64(Id, id);
    metadata.add_string(Name, printable(name));
    fill(metadata);
  }

  /// XProf wants the work of one call on one core, so it gets the mean.
  void describeKernel(int64_t id, const KernelCounters &kernel, int64_t cores) {
    auto each = [&](int64_t total) { return total / (kernel.calls * cores); };
    std::string scope = withoutColons(kernel.module);
    std::ranges::replace(scope, '.', '/');
    scope = fmt::format("{}/{}{}{}:", kernel.phase, scope,
                        scope.empty() ? "" : "/", kernel.kind);
    size_t colon = std::min(kernel.source.rfind(':'), kernel.source.size());
    describeEvent(id, kernel.name, [&](pbf_writer &metadata) {
      auto add = [&](const char *name) {
        return stat(metadata, EventStats, name);
      };
      add("program_id").add_int64(Integer, programId);
      add("symbol_id").add_int64(Integer, id);
      add("hlo_category").add_string(Text, kernel.kind);
      add("tf_op").add_string(Text, scope);
      add("source").add_string(Text,
                               withoutColons(kernel.source.substr(0, colon)) +
                                   printable(kernel.source.substr(colon)));
      add("flops").add_int64(Integer, 2 * each(kernel.mxu.usefulMacs));
      add("bytes_accessed")
          .add_int64(Integer,
                     each(kernel.hbm.readBytes + kernel.hbm.writeBytes));
      add("memory_access_breakdown").add_bytes(Bytes, accessesOf(kernel, each));
      add("bound").add_string(Text, kernel.roofline.bound);
      add("blocks").add_string(Text, printable(kernel.blocks));
    });
  }

  /// Each event lasts until the next starts, and the last until `end`.
  void addLine(int64_t id, const char *name,
               std::span<const std::pair<Cycle, int64_t>> events, Cycle end) {
    auto picoseconds = [&](Cycle cycle) {
      return std::llround(real(cycle) * 1e6 / clockMhz);
    };
    pbf_writer line(plane, Lines);
    line.add_int64(Id, id);
    line.add_string(Name, name);
    for (size_t i = 0; i < events.size(); ++i) {
      int64_t start = picoseconds(events[i].first);
      pbf_writer event(line, Events);
      event.add_int64(MetadataId, events[i].second);
      event.add_int64(OffsetPs, start);
      event.add_int64(
          DurationPs,
          picoseconds(i + 1 < events.size() ? events[i + 1].first : end) -
              start);
    }
  }

  void nameStats() {
    for (auto [name, id] : statIds) {
      pbf_writer entry(plane, StatMetadata);
      entry.add_int64(Key, id);
      pbf_writer metadata(entry, Value);
      metadata.add_int64(Id, id);
      metadata.add_string(Name, name.data(), name.size());
    }
  }

private:
  /// Starts a statistic, to which the caller adds the value.
  pbf_writer stat(pbf_writer &owner, uint32_t field, std::string_view name) {
    pbf_writer writer(owner, field);
    writer.add_int64(
        StatId,
        statIds.try_emplace(name, std::ssize(statIds) + 1).first->second);
    return writer;
  }

  static std::string accessesOf(const KernelCounters &kernel, auto each) {
    enum Field : uint8_t {
      Accesses = 1,
      Operation = 1,
      MemorySpace,
      ByteCount
    };
    constexpr int read = 1, write = 2, hbm = 1, vmem = 3;
    std::string bytes;
    pbf_writer breakdown(bytes);
    for (auto [operation, memory, count] :
         {std::tuple(read, hbm, kernel.hbm.readBytes),
          std::tuple(write, hbm, kernel.hbm.writeBytes),
          std::tuple(read, vmem, kernel.vmem.readBytes),
          std::tuple(write, vmem, kernel.vmem.writeBytes)}) {
      pbf_writer access(breakdown, Accesses);
      access.add_enum(Operation, operation);
      access.add_int64(MemorySpace, memory);
      access.add_int64(ByteCount, each(count));
    }
    return bytes;
  }

  pbf_writer space, plane;
  double clockMhz;
  std::map<std::string_view, int64_t> statIds;
};

/// An event's id is one more than the number of its label.
struct CoreEvents final : Observer {
  void stateChanged(size_t /*unit*/, UnitState /*state*/,
                    Cycle /*now*/) override {}
  void kernelEntered(size_t label, Cycle now) override {
    events.emplace_back(events.empty() ? 0 : now, label + 1);
  }
  void finished(Cycle now) override { end = now; }

  std::vector<std::pair<Cycle, int64_t>> events;
  Cycle end = 0;
};

class XprofRun final : public Report {
public:
  XprofRun(const Executable &executable, const Target &target, fs::path folder)
      : executable(executable), target(target), folder(std::move(folder)) {
    checkXprofFolder(this->folder);
  }

  Observer *observerOf(int64_t /*chip*/, int64_t /*core*/) override {
    return cores.size() < mostPlanes ? &cores.emplace_back() : nullptr;
  }

  void complete(const Counters &counters) override {
    std::unordered_map<std::string_view, const KernelCounters *> kernels;
    for (const KernelCounters &kernel : counters.kernels)
      kernels[kernel.name] = &kernel;
    AtomicFile file(createRunFolder() / "tpusim.xplane.pb");
    for (size_t core = 0; core < cores.size(); ++core) {
      std::string bytes;
      writePlane(bytes, core, counters, kernels);
      file.write(bytes);
    }
    file.commit();
  }

private:
  void writePlane(std::string &bytes, size_t number, const Counters &counters,
                  const auto &kernels) {
    Plane plane(bytes, static_cast<int64_t>(number), target.clockMhz);
    plane.describeChip(target);
    int64_t unlabelled = std::ssize(executable.kernels) + 1;
    for (int64_t id = 1; id <= unlabelled; ++id)
      if (auto found = kernels.find(executable.labelOf(id - 1).name);
          found != kernels.end())
        plane.describeKernel(id, *found->second,
                             counters.chips * executable.cores);
    CoreEvents &core = cores[number];
    if (core.events.empty())
      core.events.emplace_back(0, unlabelled);

    int64_t step = unlabelled + 1, program = unlabelled + 2;
    plane.describeEvent(step, "0", [](pbf_writer &) {});
    plane.describeEvent(
        program,
        fmt::format("tpusim, schedule {}({})", counters.schedule, programId),
        [](pbf_writer &) {});
    plane.addLine(1, "Steps", std::array{std::pair(Cycle(0), step)}, core.end);
    plane.addLine(2, "XLA Modules", std::array{std::pair(Cycle(0), program)},
                  core.end);
    plane.addLine(3, "XLA Ops", core.events, core.end);
    plane.nameStats();
  }

  fs::path createRunFolder() const {
    std::string time =
        fmt::format("{:%Y_%m_%d_%H_%M_%S}", fmt::localtime(std::time(nullptr)));
    std::error_code error;
    for (int attempt = 1; !error; ++attempt) {
      fs::path run =
          folder / "plugins/profile" /
          (attempt == 1 ? time : fmt::format("{}_{}", time, attempt));
      if (fs::create_directories(run, error))
        return run;
    }
    throw badInput("cannot write in {}: {}", folder.string(), error.message());
  }

  const Executable &executable;
  const Target &target;
  fs::path folder;
  std::deque<CoreEvents> cores;
};

} // namespace

void checkXprofFolder(const fs::path &folder) {
  std::error_code ignored;
  fs::path existing = folder;
  while (existing.has_relative_path() && !fs::exists(existing, ignored))
    existing = existing.parent_path();
  if (!existing.empty() && !fs::is_directory(existing, ignored))
    throw badInput(
        "{}: a profile for XProf goes into a folder, but this is a file",
        existing.string());
}

std::unique_ptr<Report> createXprofRun(const Executable &executable,
                                       const Target &target,
                                       const fs::path &folder) {
  return std::make_unique<XprofRun>(executable, target, folder);
}

} // namespace tpusim
