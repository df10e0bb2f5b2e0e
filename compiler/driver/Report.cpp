#include "compiler/driver/Report.h"

#include "sim/support/Errors.h"
#include "sim/support/Text.h"

namespace tpusim {

using tpuc::KernelChoice;

static std::string spellSizes(const KernelChoice &choice,
                              int64_t KernelChoice::Dim::*size) {
  std::string text;
  for (const KernelChoice::Dim &dim : choice.dims)
    text += fmt::format("{}{}", text.empty() ? "" : "x", dim.*size);
  return text;
}

std::string pinOf(const KernelChoice &choice) {
  return choice.name + "=" + spellSizes(choice, &KernelChoice::Dim::block);
}

static std::string row(std::string_view heading, std::string_view text) {
  return text.empty() ? ""
                      : fmt::format("  {:9}{}\n", heading, printable(text));
}

static std::string describe(const KernelChoice &choice) {
  std::string text =
      row("fused", fmt::format("{}", fmt::join(choice.operations, ", ")));
  if (choice.dims.empty())
    return text;
  std::vector<std::string_view> kinds;
  std::string slices, skipped;
  for (const KernelChoice::Dim &dim : choice.dims) {
    if (dim.slice > 0)
      slices = fmt::format(", in slices of {} along dimension {}", dim.slice,
                           kinds.size());
    if (dim.isSkipped)
      skipped = fmt::format("what is masked along dimension {}", kinds.size());
    kinds.push_back(dim.kind);
  }
  text +=
      row("extents",
          fmt::format("{} ({})", spellSizes(choice, &KernelChoice::Dim::extent),
                      fmt::join(kinds, ", ")));
  text += row("blocks", spellSizes(choice, &KernelChoice::Dim::block) + slices);
  text += row("skips", skipped);
  text += row("order", fmt::format("{}", fmt::join(choice.order, ", ")));
  return text +
         row("vmem", fmt::format("{} KiB", ceilDiv(choice.vmemBytes, 1024)));
}

std::string describeKernels(const Executable &executable,
                            const std::vector<KernelChoice> &choices) {
  std::map<std::string_view, const KernelChoice *> byName;
  for (const KernelChoice &choice : choices)
    byName[choice.name] = &choice;
  std::string text;
  for (const KernelLabel &kernel : executable.kernels) {
    text += printable(kernel.name) + "\n" + row("source", kernel.source) +
            row("tier", nameOf(kernel.tier)) + row("reason", kernel.reason);
    if (auto found = byName.find(kernel.name); found != byName.end())
      text += describe(*found->second);
    text += row("buffers", kernel.blocks);
  }
  return text;
}

std::string
describeSharding(const Executable &executable,
                 const std::map<std::string, std::string> &parallelism) {
  if (executable.topology.chips() == 1)
    return "";
  std::vector<std::array<std::string, 4>> rows = {
      {"tensor", "whole", "on each chip", "parallelism"}};
  for (const Buffer &buffer : executable.buffers) {
    auto kind = parallelism.find(buffer.name);
    if (kind != parallelism.end() || buffer.role == Buffer::Role::Output)
      rows.push_back({printable(buffer.name), buffer.wholeType().str(),
                      buffer.type.str(),
                      kind == parallelism.end() ? "(result)" : kind->second});
  }
  std::array<size_t, 4> widths{};
  for (const auto &cells : rows)
    for (size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::max(widths[i], cells[i].size());
  std::string text =
      fmt::format("Sharding over {} chips ({})\n", executable.topology.chips(),
                  executable.topology.str());
  for (const auto &[name, whole, part, kind] : rows)
    text += fmt::format("  {:{}}  {:{}}  {:{}}  {}\n", name, widths[0], whole,
                        widths[1], part, widths[2], kind);
  return text;
}

} // namespace tpusim
