#include "runtime/regress/Record.h"

#include "runtime/report/KernelCode.h"
#include "runtime/tensors/Json.h"
#include "sim/target/TargetFile.h"
#include "sim/target/TargetSettings.h"

namespace tpusim {
namespace {

using Json = nlohmann::json;

constexpr int recordFormat = 1;

template <typename Read>
auto readJson(const std::filesystem::path &path, std::string_view what,
              Read read) {
  SharedBytes file = readFile(path);
  return at(path.string(), [&] {
    try {
      Json root = parseJson(file.text());
      if (root.at("format") != recordFormat)
        throw badInput("this tpusim reads {} of format {}; a later format "
                       "needs a newer tpusim",
                       what, recordFormat);
      return read(root);
    } catch (const Json::exception &error) {
      throw badInput("not {}: {}", what, error.what());
    }
  });
}

CyclesByCause readBreakdown(const Json &breakdown) {
  CyclesByCause cycles;
  for (const auto &[cause, count] : breakdown.get_ref<const Json::object_t &>())
    cycles[cause] = countOf(count, cause);
  return cycles;
}

/// A setting that is newer than the file had its frozen default in that run.
void readSettings(const Json &stored, Record &record) {
  static const Target defaults = parseTarget("format = 1", "the defaults");
  stored.get_to(record.settings);
  for (const Setting &setting : settings())
    record.lackedSettings |=
        record.settings.emplace(setting.key, setting.get(defaults)).second;
}

Record readRun(const Json &run) {
  Record record;
  run.at("target").get_to(record.target);
  record.schedule = run.value("schedule", "");
  record.cycles = countOf(run.at("cycles"), "cycles");
  run.at("time_us").get_to(record.timeUs);
  record.breakdown = readBreakdown(run.at("breakdown"));
  return record;
}

/// One with no breakdown has its cycles under no cause.
Record::Kernel readKernel(const Json &kernel) {
  std::string code = kernel.value("code", "");
  if (kernel.contains("breakdown"))
    return {readBreakdown(kernel["breakdown"]), code};
  return {{{"", countOf(kernel.value("cycles", Json(0U)), "cycles")}}, code};
}

CyclesByCause withoutZeros(CyclesByCause cycles) {
  std::erase_if(cycles, [](const auto &cause) { return cause.second == 0; });
  return cycles;
}

/// Objects nested deeper than `levels` stay on one line.
std::string print(const Json &value, int levels,
                  const std::string &indent = "") {
  auto compact = [](const Json &leaf) {
    return leaf.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  if (levels == 0 || !value.is_object() || value.empty())
    return compact(value);
  std::vector<std::string> lines;
  for (const auto &[key, member] : value.items())
    lines.push_back(fmt::format("{}  {}: {}", indent, compact(key),
                                print(member, levels - 1, indent + "  ")));
  return fmt::format("{{\n{}\n{}}}", fmt::join(lines, ",\n"), indent);
}

} // namespace

Record readCounters(const std::filesystem::path &path,
                    const std::string &phase) {
  return readJson(path, "counters", [&](const Json &file) {
    const Json &root = phase.empty() ? file : file.at(phase);
    Record record = readRun(root);
    if (!phase.empty() && phase != "prefill")
      file.at("tokens_per_s").get_to(record.tokensPerSecond);
    if (root.contains("settings"))
      readSettings(root["settings"], record);
    for (const Json &kernel : root.at("kernels"))
      record.kernels[kernel.at("name")] = readKernel(kernel);
    return record;
  });
}

Baseline readBaseline(const std::filesystem::path &path) {
  return readJson(path, "baselines", [](const Json &root) {
    Baseline baseline;
    for (const auto &[name, entry] : root.at("kernels").items()) {
      Record &record = baseline[name] = readRun(entry);
      readSettings(
          root.at("settings").at(entry.at("settings").get<std::string>()),
          record);
      for (const auto &[part, kernel] : entry.at("parts").items())
        record.kernels[part] = readKernel(kernel);
    }
    return baseline;
  });
}

void writeBaseline(const std::filesystem::path &path,
                   const Baseline &baseline) {
  Json root = {{"format", recordFormat},
               {"kernels", Json::object()},
               {"settings", Json::object()}};
  for (const auto &[name, record] : baseline) {
    // Entries share their settings, under the target's name where that is
    // enough.
    Json settings = record.settings;
    std::string key = record.target;
    if (root["settings"].value(key, settings) != settings)
      key += "-" + hashOf(settings.dump()).substr(0, 8);
    root["settings"][key] = settings;

    Json &entry =
        root["kernels"][name] = {{"target", record.target},
                                 {"schedule", record.schedule},
                                 {"settings", key},
                                 {"cycles", record.cycles},
                                 {"time_us", record.timeUs},
                                 {"breakdown", withoutZeros(record.breakdown)},
                                 {"parts", Json::object()}};
    for (const auto &[part, kernel] : record.kernels)
      entry["parts"][part] = {{"breakdown", withoutZeros(kernel.breakdown)},
                              {"code", kernel.code}};
  }
  writeFile(path, print(root, 4) + "\n");
}

} // namespace tpusim
