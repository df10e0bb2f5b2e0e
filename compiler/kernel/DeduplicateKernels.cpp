#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_DEDUPLICATEKERNELS
#include "compiler/ir/Passes.h.inc"

namespace {

bool areEqual(kernel::FuncOp a, kernel::FuncOp b) {
  return llvm::all_of(
      llvm::zip(a->getRegions(), b->getRegions()), [](auto pair) {
        auto &[first, second] = pair;
        return OperationEquivalence::isRegionEquivalentTo(
            &first, &second, OperationEquivalence::IgnoreLocations);
      });
}

struct DeduplicateKernels : impl::DeduplicateKernelsBase<DeduplicateKernels> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    DenseMap<DictionaryAttr, SmallVector<kernel::FuncOp>> kept;
    DenseMap<StringAttr, StringAttr> replacements;
    for (auto function :
         llvm::make_early_inc_range(module.getOps<kernel::FuncOp>())) {
      NamedAttrList header(function->getAttrDictionary());
      header.erase(function.getSymNameAttrName());
      SmallVector<kernel::FuncOp> &alike =
          kept[header.getDictionary(&getContext())];
      auto *equal = llvm::find_if(alike, [&](kernel::FuncOp other) {
        return areEqual(function, other);
      });
      if (equal == alike.end()) {
        alike.push_back(function);
        continue;
      }
      replacements[function.getSymNameAttr()] = equal->getSymNameAttr();
      function.erase();
    }
    module.walk([&](kernel::InvokeOp call) {
      if (StringAttr name = replacements.lookup(call.getCalleeAttr().getAttr()))
        call.setCallee(name);
    });
  }
};

} // namespace
} // namespace tpuc
