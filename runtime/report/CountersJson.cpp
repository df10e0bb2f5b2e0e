#include "tpusim/Counters.h"

#include <nlohmann/json.hpp>

namespace tpusim {

using Json = nlohmann::ordered_json;

static constexpr int countersFormat = 1;

std::vector<std::pair<std::string, int64_t>> Breakdown::causes() const {
  return {{"mxu", mxu}, {"vector", vector}, {"scalar", scalar},
          {"dma", dma}, {"ici", ici},       {"launch", launch}};
}

static void describe(Json &object, const Activity &activity) {
  const auto &[cycles, instructions, breakdown, mxu, hbm, vmem, roofline, units,
               iciBytes, cmem, host] = activity;
  object["cycles"] = cycles;
  object["instructions"] = instructions;
  for (const auto &[cause, count] : breakdown.causes())
    object["breakdown"][cause] = count;
  object["mxu"] = {{"useful_macs", mxu.usefulMacs},
                   {"padded_macs", mxu.paddedMacs},
                   {"utilization", mxu.utilization}};
  object["hbm"] = {{"read_bytes", hbm.readBytes},
                   {"write_bytes", hbm.writeBytes},
                   {"utilization", hbm.utilization},
                   {"peak_bytes", hbm.peakBytes},
                   {"needed_bytes", hbm.neededBytes}};
  object["vmem"] = {{"read_bytes", vmem.readBytes},
                    {"write_bytes", vmem.writeBytes},
                    {"peak_bytes", vmem.peakBytes}};
  object["cmem"] = {{"read_bytes", cmem.readBytes},
                    {"write_bytes", cmem.writeBytes}};
  // Few of a run's many kernels and cores have anything to say here.
  if (host.peakBytes > 0)
    object["host"] = {{"read_bytes", host.readBytes},
                      {"write_bytes", host.writeBytes},
                      {"peak_bytes", host.peakBytes}};
  object["ici"] = {{"bytes", iciBytes}};
  object["roofline"] = {{"intensity", roofline.intensity},
                        {"bound", roofline.bound},
                        {"limits", roofline.limits},
                        {"cycles", roofline.cycles},
                        {"distance", roofline.distance}};
  for (const UnitCounters &unit : units)
    object["units"][unit.name] = {{"busy", unit.busy}, {"stalls", unit.stalls}};
}

static Json jsonOf(const Accuracy &accuracy) {
  Json kinds = Json::object();
  for (const auto &[kind, share, error, timings] : accuracy.kinds)
    kinds[kind] = {{"share", share}, {"error", error}, {"timings", timings}};
  return {{"question", accuracy.question},
          {"statement", accuracy.statement},
          {"error", accuracy.error ? Json(*accuracy.error) : Json()},
          {"measured_share", accuracy.measuredShare},
          {"work", kinds}};
}

static Json jsonOf(const Advice &advice) {
  return {{"kind", advice.kind},
          {"source", advice.source},
          {"library_source", advice.librarySource},
          {"module", advice.module},
          {"kernel", advice.kernel},
          {"kernels", advice.kernels},
          {"finding", advice.finding},
          {"change", advice.change},
          {"gain",
           {{"cycles", advice.cycles},
            {"hbm_bytes", advice.hbmBytes},
            {"host_seconds", advice.hostSeconds}}}};
}

static Json jsonOf(const ModuleCounters &module) {
  return {{"path", module.path},
          {"name", module.name},
          {"depth", module.depth},
          {"count", module.count},
          {"cycles", module.cycles},
          {"phases", module.phases},
          {"useful_macs", module.usefulMacs},
          {"hbm_bytes", module.hbmBytes},
          {"bytes_at_peak", module.bytesAtPeak},
          {"kind", module.kind},
          {"source", module.source},
          {"library_source", module.librarySource}};
}

static Json jsonOf(const LiveTensor &tensor) {
  return {{"name", tensor.name},     {"role", tensor.role},
          {"type", tensor.type},     {"bytes", tensor.bytes},
          {"kernel", tensor.kernel}, {"source", tensor.source},
          {"module", tensor.module}, {"phase", tensor.phase}};
}

static Json jsonOf(const KernelCounters &kernel) {
  Json entry = {{"name", kernel.name},
                {"source", kernel.source},
                {"library_source", kernel.librarySource},
                {"module", kernel.module},
                {"kind", kernel.kind},
                {"phase", kernel.phase},
                {"custom", kernel.isCustom},
                {"tier", kernel.tier},
                {"blocks", kernel.blocks},
                {"code", kernel.code},
                {"calls", kernel.calls}};
  if (!kernel.reason.empty())
    entry["reason"] = kernel.reason;
  entry["own_cycles"] = kernel.ownCycles;
  describe(entry, kernel);
  for (const auto &[source, line] : kernel.lines)
    entry["lines"][source] = {{"cycles", line.cycles()},
                              {"mxu", line.mxu},
                              {"vector", line.vector},
                              {"dma", line.dma},
                              {"other", line.other}};
  return entry;
}

template <typename Item>
static Json jsonOf(const std::vector<Item> &items) {
  Json list = Json::array();
  for (const Item &item : items)
    list.push_back(jsonOf(item));
  return list;
}

std::string Counters::json() const {
  Json root = {{"format", countersFormat},
               {"target", target},
               {"schedule", schedule},
               {"mode", computedValues ? "values" : "timing"},
               {"cycles", cycles},
               {"time_us", timeUs}};
  if (!assumptions.empty())
    root["assumptions"] = assumptions;
  root["accuracy"] = jsonOf(accuracy);
  for (const auto &[resource, speedUp] : whatIf)
    root["what_if"][resource] = speedUp;
  describe(root, *this);
  root["load"] = {{"cycles", loadCycles}};
  root["estimates"] = {{"energy_uj", estimates.energyUj},
                       {"energy_uj_by_part", estimates.energyUjByPart},
                       {"power_w", estimates.powerW},
                       {"area_mm2", estimates.areaMm2}};
  root["topology"] = topology;
  root["chips"] = chips;
  root["simulated_chips"] = simulatedChips;
  for (const LinkCounters &link : links)
    root["ici"]["links"].push_back({{"chip", link.chip},
                                    {"name", link.name},
                                    {"bytes", link.bytes},
                                    {"utilization", link.utilization}});
  for (int64_t i = 0; i < std::ssize(cores); ++i)
    describe(root["cores"].emplace_back(
                 Json{{"chip", i / (std::ssize(cores) / chips)}}),
             cores[i]);
  root["settings"] = settings;
  root["work"] = work;
  root["phases"] = phases;
  root["advice"] = jsonOf(advice);
  root["modules"] = jsonOf(modules);
  root["memory"] = {{"kernel", memory.kernel},
                    {"source", memory.source},
                    {"module", memory.module},
                    {"phase", memory.phase},
                    {"tensors", jsonOf(memory.tensors)}};
  root["kernels"] = jsonOf(kernels);
  return root.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

} // namespace tpusim
