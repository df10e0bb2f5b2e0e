#include "compiler/builders/GenericBuilder.h"
#include "compiler/fusion/Group.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_NAMEKERNELS
#include "compiler/ir/Passes.h.inc"

namespace {

/// A module's own path names the first of its kernels in this order. Most
/// constants are only initial values, and never get a kernel.
enum class Precedence { Custom, Matrix, LookUp, Other, AtLoad, Constant };

struct Candidate {
  Operation *holder;
  Location location;
  Precedence precedence;
};

Candidate candidateOf(ArrayRef<linalg::GenericOp> members) {
  linalg::GenericOp anchor = anchorOf(members);
  Precedence precedence = Precedence::Other;
  if (findSplat(anchor.getResult(0)))
    precedence = Precedence::Constant;
  else if (anchor->hasAttr(attr::atLoad))
    precedence = Precedence::AtLoad;
  else if (anchor->hasAttr(attr::matrix))
    precedence = Precedence::Matrix;
  return {members.back(), anchor.getLoc(), precedence};
}

struct NameKernels : impl::NameKernelsBase<NameKernels> {
  void runOnOperation() override {
    func::FuncOp entry = entryOf(getOperation());
    if (!entry)
      return signalPassFailure();
    auto candidates = llvm::map_to_vector(collectGroups(entry), candidateOf);
    for (func::FuncOp graph : graphsOf(entry)) {
      for (Operation &op : graph.front()) {
        if (isa<kernel::GatherOp, kernel::ScatterOp>(op))
          candidates.push_back({&op, op.getLoc(), Precedence::LookUp});
        else if (isa<kernel::CallOp>(op))
          candidates.push_back({&op, op.getLoc(), Precedence::Custom});
      }
    }
    std::ranges::stable_sort(candidates, {}, &Candidate::precedence);

    llvm::StringMap<int64_t> uses;
    for (auto [holder, location, precedence] : candidates) {
      SourcePlace place = SourcePlace::of(location);
      bool atLoad = precedence == Precedence::AtLoad;
      if (atLoad || place.op.empty())
        place.op = atLoad ? "load" : "kernel";
      std::string stem = place.scope;
      if (stem.empty() || uses.contains(stem) || atLoad)
        stem += (stem.empty() ? "" : "/") + place.op;
      if (auto given = holder->getAttrOfType<StringAttr>(attr::kernelName);
          given && precedence == Precedence::Custom)
        stem = given.str();
      std::string name = stem;
      while (!uses.try_emplace(name, 1).second)
        name = stem + "#" + std::to_string(++uses[stem]);
      holder->setAttr(attr::kernelName, StringAttr::get(&getContext(), name));
    }
  }
};

} // namespace
} // namespace tpuc
