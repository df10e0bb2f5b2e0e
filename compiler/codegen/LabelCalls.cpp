#include "compiler/codegen/LabelCalls.h"

#include "compiler/ir/Locations.h"

namespace tpuc {
namespace {

using tpusim::KernelLabel;
using tpusim::Phase;
using tpusim::TensorUse;

template <typename Enum>
Enum parse(std::span<const std::string_view> names, std::string_view name) {
  return static_cast<Enum>(llvm::find(names, name) - names.begin());
}

TensorUse useOf(kernel::UseAttr use, Emission &emission) {
  auto way = parse<TensorUse::Way>(tpusim::wayNames, use.getWay());
  if (StringAttr buffer = use.getBuffer())
    return {static_cast<size_t>(emission.bufferNumbers.lookup(buffer)), false,
            way, use.getBytes()};
  auto number = static_cast<size_t>(use.getTemporary());
  std::vector<tpusim::Temporary> &all = emission.executable.temporaries;
  all.resize(std::max(all.size(), number + 1));
  all[number] = {{elementTypeOf(use.getType()),
                  cast<ShapedType>(use.getType()).getShape().vec()},
                 !use.getOnChip(),
                 use.getBytesAtPeak()};
  return {number, true, way, use.getBytes()};
}

KernelLabel labelOf(kernel::InvokeOp call, Operation *callee,
                    const SourcePlace &place, Emission &emission) {
  auto tier = callee->getAttrOfType<kernel::TierAttr>(attr::tier);
  auto buffers = callee->getAttrOfType<kernel::BuffersAttr>(attr::buffers);
  std::string own = findUsersLine(call.getLoc()), innermost = place.briefly();
  KernelLabel label = {
      .name = call.getLabel().str(),
      .source = own.empty() ? innermost : own,
      .module = place.module(),
      .tier = parse<tpusim::Tier>(tpusim::tierNames, tier.getUnit()),
      .reason = tier.getReason().str(),
      .blocks = buffers.getBlocks().str(),
      .scratchBytes = call.getScratchBytes(),
      .librarySource = own.empty() || own == innermost ? "" : innermost,
      .isCustom = buffers.getCustom()};
  if (kernel::WorkAttr work = call.getWorkAttr()) {
    label.kind = parse<tpusim::WorkKind>(tpusim::workKindNames, work.getKind());
    if (work.getProduct())
      label.product = work.getProduct().asArrayRef().vec();
    // The pieces of a concatenation are copied in any order.
    label.rearranges =
        work.getRearranges() &&
        !llvm::is_contained({"concatenate", "cat", "stack"}, place.op);
    label.unfused = work.getUnfused();
  }
  label.kind = kindOf(label, place.op);
  if (ArrayAttr uses = call.getUsesAttr())
    for (auto use : uses.getAsRange<kernel::UseAttr>())
      label.uses.push_back(useOf(use, emission));
  return label;
}

/// Front ends mark the two passes of a gradient, but not the optimizer. An
/// unmarked kernel belongs to it if no marked kernel needs its result, and it
/// follows from the gradients or serves only kernels that do.
void assignPhases(MutableArrayRef<KernelLabel> labels,
                  std::vector<std::optional<Phase>> phases) {
  if (!llvm::is_contained(phases, Phase::Backward))
    return;
  std::map<std::pair<bool, size_t>, SmallVector<size_t, 1>> writers;
  std::vector<SmallVector<size_t>> producers(labels.size());
  for (auto [number, label] : llvm::enumerate(labels)) {
    for (const TensorUse &use : label.uses) {
      SmallVector<size_t, 1> &last = writers[{use.isTemporary, use.tensor}];
      llvm::append_range(producers[number], last);
      if (use.way == TensorUse::Way::Writes)
        last = {number};
    }
  }
  std::vector<bool> isNeeded(labels.size());
  for (size_t number = labels.size(); number-- > 0;)
    if (phases[number] || isNeeded[number])
      for (size_t producer : producers[number])
        isNeeded[producer] = true;

  for (auto [number, label] : llvm::enumerate(labels)) {
    std::optional<Phase> latest;
    for (size_t producer : producers[number])
      if (producer != number)
        latest = std::max(latest, std::optional(labels[producer].phase));
    // The compiler may compute attention's scores again for their gradient.
    if (label.kind == tpusim::WorkKind::Attention && latest == Phase::Backward)
      label.phase = Phase::Backward;
    else if (phases[number])
      label.phase = *phases[number];
    else if (isNeeded[number])
      label.phase =
          latest == Phase::Backward ? Phase::Backward : Phase::Forward;
    else
      label.phase = latest > Phase::Forward ? Phase::Optimizer : Phase::Forward;
  }
  for (size_t number = labels.size(); number-- > 0;)
    for (size_t producer : producers[number])
      if (labels[number].phase == Phase::Optimizer && !phases[producer] &&
          !isNeeded[producer])
        labels[producer].phase = Phase::Optimizer;
}

} // namespace

void labelCalls(ModuleOp module, Emission &emission) {
  SymbolTable symbols(module);
  std::vector<KernelLabel> &labels = emission.executable.kernels;
  for (StringRef name : {entryName, loadEntryName}) {
    auto entry = symbols.lookup<func::FuncOp>(name);
    if (!entry)
      continue;
    std::vector<std::optional<Phase>> phases;
    entry.walk([&](kernel::InvokeOp call) {
      SourcePlace place = SourcePlace::of(call.getLoc());
      emission.labelOfCall[call] = std::ssize(labels);
      labels.push_back(
          labelOf(call, symbols.lookup(call.getCallee()), place, emission));
      phases.push_back(place.phase);
    });
    assignPhases(MutableArrayRef(labels).take_back(phases.size()), phases);
  }
}

} // namespace tpuc
