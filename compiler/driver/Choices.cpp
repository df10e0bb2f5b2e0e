#include "compiler/driver/Choices.h"

#include "compiler/fusion/BlockCost.h"
#include "compiler/ir/LayerTag.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"

namespace tpuc {

/// The ops of a body keep their locations through fusion.
static std::vector<std::string>
operationsOf(ArrayRef<linalg::GenericOp> members) {
  llvm::SetVector<Location> locations;
  auto add = [&](Location location) {
    locations.insert(
        LayerTag::replaceIn(location, [](LayerTag, FusedLoc tagged) {
          return tagged.getLocations()[0];
        }));
  };
  for (linalg::GenericOp member : members) {
    for (Operation &op : member.getBody()->without_terminator())
      if (!isa<arith::ConstantOp>(op))
        add(op.getLoc());
    add(member.getLoc());
  }
  std::vector<std::string> names;
  for (Location location : locations)
    if (SourcePlace place = SourcePlace::of(location); !place.op.empty())
      names.push_back(place.op);
  return names;
}

std::vector<KernelChoice> describeChoices(func::FuncOp entry) {
  std::vector<KernelChoice> choices;
  for (auto op : opsInGraphs<kernel::GroupOp>(entry)) {
    KernelChoice &choice = choices.emplace_back();
    choice.name = op.getLabel();
    choice.operations = operationsOf(op.getMembers());
    std::optional<Group> group =
        op.getBlocking() ? Group::of(op.getMembers()) : std::nullopt;
    std::optional<Blocking> blocking =
        group ? Blocking::from(op.getBlockingAttr(), *group) : std::nullopt;
    if (!group || !blocking)
      continue;
    for (auto [extent, size, kind] :
         llvm::zip(group->extents, blocking->sizes, group->kinds))
      choice.dims.push_back({extent, size,
                             kind == Group::DimKind::Parallel ? "parallel"
                             : kind == Group::DimKind::Whole  ? "whole"
                                                              : "accumulated"});
    choice.order = ArrayRef(blocking->order).vec();
    if (blocking->isSliced())
      choice.dims[blocking->slicedDim].slice = blocking->sliceSize;
    if (blocking->liveDim >= 0)
      choice.dims[blocking->liveDim].isSkipped = true;
    choice.vmemBytes = BlockCost(targetOf(entry), *group).vmemBytes(*blocking);
  }
  return choices;
}

std::map<std::string, std::string> describeParallelism(func::FuncOp entry) {
  std::map<std::string, std::string> kinds;
  for (unsigned i = 0; i < entry.getNumArguments(); ++i)
    if (auto sharding =
            entry.getArgAttrOfType<kernel::ShardingAttr>(i, attr::sharding))
      kinds[entry.getArgAttrOfType<StringAttr>(i, attr::name).str()] =
          sharding.getParallelism().str();
  return kinds;
}

} // namespace tpuc
