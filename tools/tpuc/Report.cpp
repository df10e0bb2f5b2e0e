#include "tools/tpuc/Report.h"

#include "runtime/report/Text.h"
#include "sim/arch/Errors.h"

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
  std::string slices;
  for (const KernelChoice::Dim &dim : choice.dims) {
    if (dim.slice > 0)
      slices = fmt::format(", in slices of {} along dimension {}", dim.slice,
                           kinds.size());
    kinds.push_back(dim.kind);
  }
  text +=
      row("extents",
          fmt::format("{} ({})", spellSizes(choice, &KernelChoice::Dim::extent),
                      fmt::join(kinds, ", ")));
  text += row("blocks", spellSizes(choice, &KernelChoice::Dim::block) + slices);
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

} // namespace tpusim
