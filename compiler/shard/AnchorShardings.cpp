#include "compiler/ir/SignatureAttrs.h"
#include "compiler/ir/Stablehlo.h"
#include "compiler/shard/Annotations.h"
#include "compiler/shard/HloShardings.h"

namespace tpuc::shard {
namespace {

using namespace stablehlo;

constexpr StringLiteral hloAttribute = "mhlo.sharding";
constexpr StringLiteral frontendAttribute = "mhlo.frontend_attributes";

StringRef frontendText(Attribute attributes, StringRef name) {
  auto all = dyn_cast_or_null<DictionaryAttr>(attributes);
  auto text = all ? all.getAs<StringAttr>(name) : nullptr;
  return text ? text.strref() : "";
}

/// Returns each outermost pair of brackets in `text`, with its contents.
SmallVector<StringRef> bracketsIn(StringRef text, char open, char close) {
  SmallVector<StringRef> pairs;
  for (size_t i = 0, depth = 0, start = 0; i < text.size(); ++i) {
    if (text[i] == open && depth++ == 0)
      start = i;
    else if (text[i] == close && depth > 0 && --depth == 0)
      pairs.push_back(text.slice(start, i + 1));
  }
  return pairs;
}

/// Splits the sharding of a tuple into one for each tensor. A single sharding,
/// which applies to all the tensors, is returned as it is.
SmallVector<StringRef> leavesOf(StringRef text) {
  if (text.consume_front("#sdy.sharding_per_value<") ||
      text.consume_front("#sdy.sharding"))
    return bracketsIn(text, '<', '>');
  if (StringRef inside = text.drop_front().ltrim(); inside.starts_with("{"))
    return bracketsIn(inside, '{', '}');
  return {text};
}

size_t leafCountOf(TypeRange types) {
  size_t count = 0;
  for (Type type : types) {
    auto tuple = dyn_cast<TupleType>(type);
    // XLA gives an empty tuple one sharding too.
    count += tuple && tuple.size() > 0 ? leafCountOf(tuple.getTypes()) : 1;
  }
  return count;
}

class Anchorer {
public:
  Anchorer(ModuleOp module, func::FuncOp entry)
      : module(module), entry(entry), builder(module.getContext()),
        meshes(frontendText(module->getAttr(frontendAttribute),
                            "xla.sdy.meshes")) {}

  LogicalResult run() {
    declareMeshes();
    SmallVector<Operation *> ops;
    module.getBodyRegion().walk([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops) {
      if (auto function = dyn_cast<func::FuncOp>(op))
        anchorSignature(function);
      else
        anchorResults(op);
    }
    return success(isValid);
  }

private:
  /// Declares the meshes that a frontend attribute lists, as in `{mesh =
  /// #sdy.mesh<["x"=2]>, other = #sdy.mesh<[]>}`.
  void declareMeshes() {
    builder.setInsertionPointToStart(module.getBody());
    StringRef rest = meshes;
    for (StringRef axes : bracketsIn(meshes, '<', '>')) {
      sdy::MeshOp::create(builder, module.getLoc(),
                          rest.split('=').first.trim("{, "),
                          builder.getStringAttr(axes));
      rest = meshes.substr(axes.end() - meshes.begin());
    }
  }

  StringRef textIn(DictionaryAttr attributes) const {
    if (!attributes)
      return "";
    if (!meshes.empty())
      return frontendText(attributes.get(frontendAttribute),
                          "xla.sdy.sharding");
    auto text = attributes.getAs<StringAttr>(hloAttribute);
    return text ? text.strref().trim() : "";
  }

  void anchorSignature(func::FuncOp function) {
    if (!function.getBody().hasOneBlock())
      return;
    // Anchors the sharding of one argument or result. Returns the attribute to
    // put on the entry's signature, or null if there is none to put there.
    auto anchor = [&](DictionaryAttr attributes, Value value,
                      OpOperand *onlyUse) -> Attribute {
      if (attributes && attributes.get(shardingAttribute)) {
        if (auto text = attributes.getAs<StringAttr>(shardingAttribute);
            text && function != entry)
          constrain(value, text, function.getLoc(), onlyUse);
        return {};
      }
      StringRef text = textIn(attributes);
      if (text.empty())
        return {};
      if (function == entry && isa<RankedTensorType>(value.getType()) &&
          leavesOf(text).size() == 1)
        return builder.getStringAttr(leavesOf(text).front());
      constrain(value, text, function.getLoc(), onlyUse);
      return {};
    };
    SignatureAttrs marks(function);
    builder.setInsertionPointToStart(&function.front());
    for (BlockArgument argument : function.getArguments())
      if (unsigned i = argument.getArgNumber();
          Attribute kept =
              anchor(function.getArgAttrDict(i), argument, nullptr))
        marks.arguments[i].set(shardingAttribute, kept);
    builder.setInsertionPoint(&function.front().back());
    for (OpOperand &result : function.front().back().getOpOperands())
      if (unsigned i = result.getOperandNumber();
          Attribute kept =
              anchor(function.getResultAttrDict(i), result.get(), &result))
        marks.results[i].set(shardingAttribute, kept);
  }

  void anchorResults(Operation *op) {
    auto call = dyn_cast<CustomCallOp>(op);
    bool onlyAnnotates =
        call &&
        llvm::is_contained({"Sharding", "xla.sdy.FuncResultSharding"},
                           call.getCallTargetName()) &&
        op->getOperandTypes() == op->getResultTypes();
    if (!op->hasAttr(hloAttribute) && !op->hasAttr(frontendAttribute) &&
        !onlyAnnotates)
      return;
    if (StringRef text = textIn(op->getAttrDictionary());
        !text.empty() && op->getNumResults() > 0) {
      builder.setInsertionPointAfter(op);
      openDims = onlyAnnotates ? op->getAttr("backend_config") : nullptr;
      constrain(op->getResults(), text, op->getLoc(), nullptr);
      openDims = nullptr;
    }
    op->removeAttr(hloAttribute);
    if (onlyAnnotates) {
      op->replaceAllUsesWith(op->getOperands());
      op->erase();
    }
  }

  /// Inserts constraints between the values and all of their uses, or only
  /// `onlyUse` if that is given.
  void constrain(ValueRange values, StringRef text, Location location,
                 OpOperand *onlyUse) {
    SmallVector<StringRef> leaves = leavesOf(text);
    size_t count = leafCountOf(values.getTypes());
    if (leaves.size() == 1)
      leaves.assign(count, leaves.front());
    if (leaves.size() != count) {
      emitError(location, "expected ") << count << " shardings in " << text;
      isValid = false;
      return;
    }
    ArrayRef<StringRef> rest = leaves;
    for (Value value : values) {
      SmallVector<OpOperand *> uses = {onlyUse};
      if (!onlyUse)
        uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
      Value constrained = constrainLeaves(value, rest, location);
      for (OpOperand *use : uses)
        use->set(constrained);
    }
  }

  /// Constrains each tensor in `value`, and removes the shardings that it used
  /// from the front of `leaves`.
  Value constrainLeaves(Value value, ArrayRef<StringRef> &leaves,
                        Location location) {
    if (auto tuple = dyn_cast<TupleType>(value.getType());
        tuple && tuple.size() > 0) {
      SmallVector<Value> members;
      for (auto [i, type] : llvm::enumerate(tuple.getTypes()))
        members.push_back(constrainLeaves(
            GetTupleElementOp::create(builder, location, type, value, i),
            leaves, location));
      return TupleOp::create(builder, location, tuple, members);
    }
    StringRef text = leaves.consume_front();
    if (!isa<RankedTensorType>(value.getType()) || shapeOf(value).empty())
      return value;
    return sdy::ShardingConstraintOp::create(
        builder, location, value.getType(), value, builder.getStringAttr(text),
        text.starts_with("{") ? dyn_cast_or_null<StringAttr>(openDims)
                              : nullptr);
  }

  ModuleOp module;
  func::FuncOp entry;
  OpBuilder builder;
  StringRef meshes;
  /// The open dimensions of the `Sharding` custom call that is being anchored.
  Attribute openDims;
  bool isValid = true;
};

} // namespace

LogicalResult anchorShardings(ModuleOp module, func::FuncOp entry) {
  return Anchorer(module, entry).run();
}

} // namespace tpuc::shard
