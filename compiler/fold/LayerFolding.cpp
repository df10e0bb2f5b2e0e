#include "compiler/fold/LayerFolding.h"

#include "compiler/ir/Locations.h"
#include "compiler/ir/Schedule.h"

#include <spdlog/spdlog.h>

namespace tpuc {

/// With fewer, too little is saved to make up for a failure now and then.
static constexpr int64_t leastLayers = 6;
static constexpr size_t mostStacks = 8;

LogicalResult LayerFolding::fold(func::FuncOp entry) {
  // A dump's places in memory differ from layer to layer.
  while (stacks.size() < mostStacks && !Schedule::of(entry).obeysDump) {
    auto ops = llvm::to_vector(llvm::make_pointer_range(entry.front()));
    std::optional<EqualLayers> layers =
        EqualLayers::find(entry, ops, leastLayers);
    std::optional<Stack> stack =
        layers ? Stack::fold(entry, ops, *layers, std::ssize(stacks))
               : std::nullopt;
    if (!stack)
      break;
    spdlog::debug("{} layers of {} operations each are left out until tiling",
                  stack->removed, stack->period);
    stacks.push_back(std::move(*stack));
  }
  return success();
}

static std::vector<std::string> namesOf(const auto &kernels) {
  return chooseNames(llvm::map_to_vector<0>(
      kernels, [](const auto &kernel) { return kernel.naming; }));
}

LogicalResult LayerFolding::noteKernelNames(func::FuncOp entry) {
  if (!hasFolded())
    return success();
  for (auto &[op, naming] : namingsOf(entry))
    kernels.push_back({std::move(naming)});
  for (auto [kernel, name] : llvm::zip(kernels, namesOf(kernels)))
    kernel.name = kernel.foldedName = name;
  return success();
}

LogicalResult LayerFolding::unfold(func::FuncOp entry) {
  for (const Stack &stack : llvm::reverse(stacks))
    if (failed(unfoldStack(entry, stack)))
      return failure();
  for (const Kernel &kernel : kernels)
    originals[kernel.name] = kernel.foldedName;
  return success();
}

/// Names are chosen anew for the whole model, since equal ones are numbered.
LogicalResult LayerFolding::unfoldStack(func::FuncOp entry,
                                        const Stack &stack) {
  // A kernel is known by its layer, its op's position, and how many kernels
  // before it have come from that op.
  using Key = std::array<int64_t, 3>;
  std::map<std::pair<int64_t, int64_t>, int64_t> counts;
  std::vector<std::optional<Key>> keys;
  for (const Kernel &kernel : kernels) {
    std::optional<LayerTag> tag = LayerTag::of(kernel.naming.location);
    keys.emplace_back();
    if (tag && tag->stack == stack.number)
      keys.back() = {tag->layer, tag->position,
                     counts[{tag->layer, tag->position}]++};
  }

  std::vector<Kernel> all;
  std::map<Key, size_t> byKey;
  llvm::StringMap<std::pair<std::optional<Key>, size_t>> byOldName;
  auto add = [&](size_t number, int64_t shift) {
    if (std::optional<Key> key = keys[number])
      byKey[{(*key)[0] + shift, (*key)[1], (*key)[2]}] = all.size();
    Naming &naming = all.emplace_back(kernels[number]).naming;
    std::string scope = SourcePlace::of(naming.location).scope + "/";
    naming.location = stack.relocate(naming.location, shift);
    // The kernels of collectives have already been named after their module.
    if (naming.given.starts_with(scope))
      naming.given.replace(0, scope.size() - 1,
                           SourcePlace::of(naming.location).scope);
  };
  auto layerOf = [&](size_t number) {
    return keys[number].value_or(Key{-1})[0];
  };
  bool hasCopies = false;
  for (size_t number = 0; number < kernels.size(); ++number) {
    if (layerOf(number) == 1 && !std::exchange(hasCopies, true))
      for (int64_t shift = 0; shift < stack.removed; ++shift)
        for (size_t model = number; model < kernels.size(); ++model)
          if (layerOf(model) == 1)
            add(model, shift);
    byOldName[kernels[number].name] = {keys[number], all.size()};
    add(number, layerOf(number) >= 1 ? stack.removed : 0);
  }
  for (auto [kernel, name] : llvm::zip(all, namesOf(all)))
    kernel.name = name;
  kernels = std::move(all);

  return stack.unfold(entry, [&](kernel::CallOp call, int64_t shift) {
    // Tiling may add a kernel that is named after another, with a suffix.
    StringRef label = call.getLabel();
    StringRef stem =
        byOldName.contains(label) ? label : label.rsplit('/').first;
    auto found = byOldName.find(stem);
    if (found == byOldName.end())
      return failure();
    auto [key, number] = found->second;
    if (key) {
      auto moved = byKey.find({(*key)[0] + shift, (*key)[1], (*key)[2]});
      if (moved == byKey.end())
        return failure();
      number = moved->second;
    } else if (shift > 0 && shift < stack.removed) {
      return failure();
    }
    call.setLabel(kernels[number].name + label.substr(stem.size()).str());
    return success();
  });
}

} // namespace tpuc
