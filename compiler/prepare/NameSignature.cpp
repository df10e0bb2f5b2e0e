#include "compiler/ir/Passes.h"
#include "compiler/ir/SignatureAttrs.h"
#include "compiler/ir/Stablehlo.h"

#include "mlir/IR/DialectResourceBlobManager.h"

namespace tpuc {
#define GEN_PASS_DEF_NAMESIGNATURE
#include "compiler/ir/Passes.h.inc"

namespace {

/// A constant whose values the file leaves out becomes a weight that has none.
/// A timing does not need them, and `--weights` can give them.
void makeWeightsOfElidedConstants(func::FuncOp entry) {
  Builder builder(entry.getContext());
  SmallVector<stablehlo::ConstantOp> elided;
  SmallVector<Type> types;
  SmallVector<Location> locations;
  entry.walk([&](stablehlo::ConstantOp constant) {
    auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
    if (!resource || resource.getRawHandle().getBlob())
      return;
    elided.push_back(constant);
    types.push_back(constant.getType());
    locations.push_back(constant.getLoc());
  });
  unsigned count = entry.getNumArguments();
  DictionaryAttr mark = builder.getDictionaryAttr(
      builder.getNamedAttr(attr::weight, builder.getUnitAttr()));
  (void)entry.insertArguments(
      SmallVector<unsigned>(elided.size(), count), types,
      SmallVector<DictionaryAttr>(elided.size(), mark), locations);
  for (auto [constant, argument] :
       llvm::zip(elided, entry.getArguments().drop_front(count))) {
    constant.replaceAllUsesWith(argument);
    constant.erase();
  }
}

/// Gives every argument and result a unique name. A name from the model is
/// kept, whether it is an attribute or an argument's location.
void nameSignature(func::FuncOp entry) {
  Builder builder(entry.getContext());
  SignatureAttrs marks(entry);
  llvm::StringSet<> taken;
  auto unique = [&](std::string name) {
    while (!taken.insert(name).second)
      name += '_';
    return builder.getStringAttr(name);
  };
  for (unsigned i = 0; i < entry.getNumResults(); ++i) {
    auto given = entry.getResultAttrOfType<StringAttr>(i, attr::name);
    marks.results[i].set(
        attr::name, unique(given ? given.str() : "out" + std::to_string(i)));
  }
  for (BlockArgument argument : entry.getArguments()) {
    unsigned i = argument.getArgNumber();
    std::string name = "arg" + std::to_string(i);
    if (auto given = entry.getArgAttrOfType<StringAttr>(i, attr::name))
      name = given.str();
    else if (auto named = dyn_cast<NameLoc>(argument.getLoc()))
      name = named.getName().str();
    marks.arguments[i].set(attr::name, unique(name));
  }
}

/// JAX has two spellings for `donate_argnums`.
void markDonations(func::FuncOp entry) {
  SignatureAttrs marks(entry);
  for (unsigned i = 0; i < entry.getNumArguments(); ++i) {
    auto donor = entry.getArgAttrOfType<BoolAttr>(i, "jax.buffer_donor");
    if ((donor && donor.getValue()) ||
        entry.getArgAttr(i, "tf.aliasing_output"))
      marks.arguments[i].set(attr::donated, UnitAttr::get(entry.getContext()));
  }
}

struct NameSignature : impl::NameSignatureBase<NameSignature> {
  void runOnEntry(func::FuncOp entry) override {
    makeWeightsOfElidedConstants(entry);
    nameSignature(entry);
    markDonations(entry);
  }
};

} // namespace
} // namespace tpuc
