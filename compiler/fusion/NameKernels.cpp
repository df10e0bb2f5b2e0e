#include "compiler/builders/GenericBuilder.h"
#include "compiler/fusion/Group.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_NAMEKERNELS
#include "compiler/ir/Passes.h.inc"

namespace {

/// Where a module has several kernels, the first in this order gets the
/// module's plain name. Most constants are only initial values, and never get a
/// kernel.
enum class Precedence { Custom, Matrix, LookUp, Other, AtLoad, Constant };

Precedence precedenceOf(kernel::GroupOp group) {
  linalg::GenericOp anchor = anchorOf(group.getMembers());
  if (findSplat(anchor.getResult(0)))
    return Precedence::Constant;
  if (anchor->hasAttr(attr::atLoad))
    return Precedence::AtLoad;
  return anchor->hasAttr(attr::matrix) ? Precedence::Matrix : Precedence::Other;
}

struct NameKernels : impl::NameKernelsBase<NameKernels> {
  void runOnEntry(func::FuncOp entry) override {
    std::multimap<Precedence, Operation *> candidates;
    for (func::FuncOp graph : graphsOf(entry)) {
      for (Operation &op : graph.front()) {
        if (auto group = dyn_cast<kernel::GroupOp>(op))
          candidates.emplace(precedenceOf(group), &op);
        else if (isa<kernel::GatherOp, kernel::ScatterOp, kernel::ScanOp,
                     kernel::SortOp, kernel::TakeOp>(op))
          candidates.emplace(Precedence::LookUp, &op);
        else if (isa<kernel::RaggedProductOp>(op))
          candidates.emplace(Precedence::Matrix, &op);
        else if (isa<kernel::CallOp>(op))
          candidates.emplace(Precedence::Custom, &op);
      }
    }

    llvm::StringMap<int64_t> uses;
    for (auto [precedence, op] : candidates) {
      SourcePlace place = SourcePlace::of(op->getLoc());
      bool atLoad = precedence == Precedence::AtLoad;
      if (atLoad || place.op.empty())
        place.op = atLoad ? "load" : "kernel";
      std::string stem = place.scope;
      if (stem.empty() || uses.contains(stem) || atLoad)
        stem += (stem.empty() ? "" : "/") + place.op;
      if (auto call = dyn_cast<kernel::CallOp>(op);
          call && !call.getLabel().empty())
        stem = call.getLabel();
      std::string name = stem;
      while (!uses.try_emplace(name, 1).second)
        name = stem + "#" + std::to_string(++uses[stem]);
      llvm::TypeSwitch<Operation *>(op)
          .Case<kernel::GroupOp, kernel::GatherOp, kernel::ScatterOp,
                kernel::RaggedProductOp, kernel::ScanOp, kernel::SortOp,
                kernel::TakeOp, kernel::CallOp>(
              [&](auto typed) { typed.setLabel(name); });
    }
  }
};

} // namespace
} // namespace tpuc
