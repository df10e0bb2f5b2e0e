#include "compiler/builders/GenericBuilder.h"
#include "compiler/fusion/Group.h"
#include "compiler/fusion/KernelNames.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_NAMEKERNELS
#include "compiler/ir/Passes.h.inc"

using Precedence = Naming::Precedence;

static Precedence precedenceOf(kernel::GroupOp group) {
  linalg::GenericOp anchor = anchorOf(group.getMembers());
  if (findSplat(anchor.getResult(0)))
    return Precedence::Constant;
  if (anchor->hasAttr(attr::atLoad))
    return Precedence::AtLoad;
  return anchor->hasAttr(attr::matrix) ? Precedence::Matrix : Precedence::Other;
}

std::vector<std::pair<Operation *, Naming>> namingsOf(func::FuncOp entry) {
  std::vector<std::pair<Operation *, Naming>> namings;
  for (func::FuncOp graph : graphsOf(entry)) {
    for (Operation &op : graph.front()) {
      auto add = [&](Precedence precedence, StringRef given = "") {
        namings.emplace_back(&op, Naming{precedence, op.getLoc(), given.str()});
      };
      if (auto group = dyn_cast<kernel::GroupOp>(op))
        add(precedenceOf(group));
      else if (isa<kernel::GatherOp, kernel::ScatterOp, kernel::ScanOp,
                   kernel::SortOp, kernel::TakeOp>(op))
        add(Precedence::LookUp);
      else if (isa<kernel::RaggedProductOp>(op))
        add(Precedence::Matrix);
      else if (auto call = dyn_cast<kernel::CallOp>(op))
        add(Precedence::Custom, call.getLabel());
    }
  }
  return namings;
}

std::vector<std::string> chooseNames(ArrayRef<Naming> namings) {
  auto order = llvm::to_vector(llvm::seq(namings.size()));
  std::ranges::stable_sort(
      order, {}, [&](size_t number) { return namings[number].precedence; });
  std::vector<std::string> names(namings.size());
  llvm::StringMap<int64_t> uses;
  for (size_t number : order) {
    const Naming &naming = namings[number];
    SourcePlace place = SourcePlace::of(naming.location);
    bool atLoad = naming.precedence == Precedence::AtLoad;
    if (atLoad || place.op.empty())
      place.op = atLoad ? "load" : "kernel";
    std::string stem = place.scope;
    if (stem.empty() || uses.contains(stem) || atLoad)
      stem += (stem.empty() ? "" : "/") + place.op;
    if (!naming.given.empty())
      stem = naming.given;
    std::string &name = names[number] = stem;
    while (!uses.try_emplace(name, 1).second)
      name = stem + "#" + std::to_string(++uses[stem]);
  }
  return names;
}

namespace {

struct NameKernels : impl::NameKernelsBase<NameKernels> {
  void runOnEntry(func::FuncOp entry) override {
    std::vector<std::pair<Operation *, Naming>> namings = namingsOf(entry);
    std::vector<std::string> names =
        chooseNames(llvm::to_vector<0>(llvm::make_second_range(namings)));
    for (auto [op, name] : llvm::zip(llvm::make_first_range(namings), names))
      llvm::TypeSwitch<Operation *>(op)
          .Case<kernel::GroupOp, kernel::GatherOp, kernel::ScatterOp,
                kernel::RaggedProductOp, kernel::ScanOp, kernel::SortOp,
                kernel::TakeOp, kernel::CallOp>(
              [&](auto typed) { typed.setLabel(name); });
  }
};

} // namespace
} // namespace tpuc
