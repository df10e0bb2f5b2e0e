#include "compiler/import/stablehlo/StaticShapes.h"

#include "compiler/analysis/ConstantFolder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/ir/Passes.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/Verifier.h"

namespace tpuc {
namespace {

constexpr int64_t maxUnrolledTrips = 1024;
constexpr size_t maxRank = 32;

/// As in "8x?x4".
std::string spell(ArrayRef<int64_t> shape, StringRef dynamic = "?") {
  return llvm::join(llvm::map_range(shape,
                                    [&](int64_t extent) {
                                      return ShapedType::isDynamic(extent)
                                                 ? dynamic.str()
                                                 : std::to_string(extent);
                                    }),
                    "x");
}

bool isDynamic(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.hasStaticShape();
}

class ShapeInference {
public:
  explicit ShapeInference(Operation *op) : op(op), builder(op) {}

  LogicalResult run() {
    if (isa<tensor::DimOp, tensor::RankOp, tensor::CastOp, cf::AssertOp>(op))
      return answer();
    if (failed(fixOperands()))
      return failure();
    for (OpResult result : op->getResults()) {
      if (!isa<RankedTensorType>(result.getType()))
        continue;
      std::optional<Shape> shape = isDynamic(result.getType())
                                       ? shapeOfResult(result)
                                       : Shape(shapeOf(result));
      if (!shape)
        return dependsOnData();
      if (failed(setShape(result, *shape)))
        return failure();
    }
    // Sizes are now attributes, or in the type alone.
    if (isa<tensor::EmptyOp, tensor::GenerateOp>(op))
      op->setOperands({});
    if (auto splat = dyn_cast<tensor::SplatOp>(op))
      splat.getDynamicSizesMutable().clear();
    if (auto fresh = dyn_cast<bufferization::AllocTensorOp>(op))
      fresh.getDynamicSizesMutable().clear();
    return verify(op, /*verifyRecursively=*/false);
  }

private:
  LogicalResult dependsOnData() const {
    return op->emitOpError("gives a shape that depends on data, which is not "
                           "supported");
  }

  std::optional<Shape> fold(ArrayRef<OpFoldResult> sizes) {
    Shape known;
    for (OpFoldResult size : sizes) {
      std::optional<int64_t> value = folder.integer(size);
      if (!value || !llvm::isInt<48>(*value))
        return std::nullopt;
      known.push_back(*value);
    }
    return known;
  }

  LogicalResult answer() {
    Value operand = op->getOperand(0), result = operand;
    Scalars s(builder, op->getLoc());
    if (auto check = dyn_cast<cf::AssertOp>(op)) {
      // An assertion that is known to fail is an error now, unless it is in a
      // loop or a branch, where it might never run.
      std::optional<int64_t> holds = folder.integer(operand);
      if (!holds || (*holds == 0 && !isa<func::FuncOp>(op->getParentOp())))
        return success();
      if (*holds == 0)
        return emitError(s.location, "the model's assertion fails: ")
               << check.getMsg();
    } else if (auto dim = dyn_cast<tensor::DimOp>(op)) {
      int64_t number = folder.integer(dim.getIndex()).value_or(-1);
      if (number < 0 || number >= std::ssize(shapeOf(operand)))
        return op->emitOpError("needs a constant dimension of its tensor");
      result = s.index(shapeOf(operand)[number]);
    } else if (isa<tensor::RankOp>(op)) {
      result = s.index(std::ssize(shapeOf(operand)));
    } else if (failed(setShape(op->getResult(0), shapeOf(operand)))) {
      return failure();
    }
    for (Value old : op->getResults())
      old.replaceAllUsesWith(result);
    op->erase();
    return success();
  }

  /// Moves sizes from operands into attributes.
  LogicalResult fixOperands() {
    bool isKnown = true;
    auto fix = [&](ArrayRef<OpFoldResult> sizes, StringRef name,
                   MutableOperandRange operands) {
      std::optional<Shape> known = fold(sizes);
      isKnown &= known.has_value();
      if (!known)
        return;
      operands.clear();
      op->setAttr(name, builder.getDenseI64ArrayAttr(*known));
    };
    llvm::TypeSwitch<Operation *>(op)
        .Case<tensor::ExtractSliceOp, tensor::InsertSliceOp>([&](auto slice) {
          dropped = slice.getDroppedDims();
          fix(slice.getMixedSizes(), "static_sizes", slice.getSizesMutable());
          fix(slice.getMixedStrides(), "static_strides",
              slice.getStridesMutable());
        })
        .Case([&](tensor::PadOp pad) {
          fix(pad.getMixedLowPad(), "static_low", pad.getLowMutable());
          fix(pad.getMixedHighPad(), "static_high", pad.getHighMutable());
        })
        .Case([&](tensor::ExpandShapeOp expand) {
          fix(expand.getMixedOutputShape(), "static_output_shape",
              expand.getOutputShapeMutable());
        })
        .Case<linalg::PackOp, linalg::UnPackOp>([&](auto pack) {
          fix(pack.getMixedTiles(), "static_inner_tiles",
              pack.getInnerTilesMutable());
        });
    return isKnown ? success() : dependsOnData();
  }

  std::optional<Shape> shapeOfResult(OpResult result) {
    using Result = std::optional<Shape>;
    auto fill = [&](ValueRange sizes) {
      return fold(getMixedValues(shapeOf(result), sizes, builder));
    };
    return llvm::TypeSwitch<Operation *, Result>(op)
        .Case([&](DestinationStyleOpInterface structured) {
          return Shape(shapeOf(structured.getTiedOpOperand(result)->get()));
        })
        .Case<tensor::EmptyOp, tensor::GenerateOp>(
            [&](auto) { return fill(op->getOperands()); })
        .Case([&](tensor::SplatOp splat) {
          return fill(splat.getDynamicSizes());
        })
        .Case([&](bufferization::AllocTensorOp fresh) {
          return fresh.getCopy() ? Shape(shapeOf(fresh.getCopy()))
                                 : fill(fresh.getDynamicSizes());
        })
        .Case([&](tensor::ExtractSliceOp slice) {
          Shape shape;
          for (auto [dim, size] : llvm::enumerate(slice.getStaticSizes()))
            if (!dropped.test(dim))
              shape.push_back(size);
          return shape;
        })
        .Case([&](tensor::PadOp pad) {
          Shape shape(shapeOf(pad.getSource()));
          for (auto [extent, low, high] :
               llvm::zip(shape, pad.getStaticLow(), pad.getStaticHigh()))
            extent += low + high;
          return shape;
        })
        .Case([&](tensor::ExpandShapeOp expand) {
          return Shape(expand.getStaticOutputShape());
        })
        .Case([&](tensor::CollapseShapeOp collapse) {
          return llvm::map_to_vector<6>(
              collapse.getReassociationIndices(), [&](ArrayRef<int64_t> dims) {
                return productOf(
                    shapeOf(collapse.getSrc()).slice(dims[0], dims.size()));
              });
        })
        .Case([&](tensor::ReshapeOp reshape) {
          return folder.integers(reshape.getShape());
        })
        .Case([&](tensor::ConcatOp concat) {
          Shape shape(shapeOf(concat.getInputs().front()));
          for (Value part : concat.getInputs().drop_front())
            shape[concat.getDim()] += shapeOf(part)[concat.getDim()];
          return shape;
        })
        .Case<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(
            [&](auto) {
              ValueRange yielded =
                  op->getRegion(0).front().back().getOperands();
              return Shape(shapeOf(yielded.take_back(
                  op->getNumResults())[result.getResultNumber()]));
            })
        .Default([&](auto) -> Result {
          if (!op->hasTrait<OpTrait::Elementwise>())
            return std::nullopt;
          return Shape(shapeOf(op->getOperands().back()));
        });
  }

  Operation *op;
  OpBuilder builder;
  ConstantFolder folder;
  llvm::SmallBitVector dropped;
};

} // namespace

FailureOr<SmallVector<Type>> bindArguments(func::FuncOp entry,
                                           ArrayRef<std::string> flags) {
  SmallVector<Type> types(entry.getArgumentTypes());
  SmallVector<std::string> names;
  for (unsigned i = 0; i < types.size(); ++i) {
    auto name = entry.getArgAttrOfType<StringAttr>(i, attr::name);
    names.push_back(name ? name.str() : "arg" + std::to_string(i));
  }
  for (StringRef flag : flags) {
    auto error = [&] { return emitError(entry.getLoc(), "--shape ") << flag; };
    auto [name, text] = flag.rsplit('=');
    Shape shape;
    for (StringRef size : llvm::split(text, 'x'))
      if (size.getAsInteger(10, shape.emplace_back()) || shape.back() < 0)
        return error() << " is not of the form NAME=8x128";
    size_t number = llvm::find(names, name) - names.begin();
    if (number == names.size() && name.consume_front("arg"))
      name.getAsInteger(10, number);
    if (number >= names.size())
      return error() << " names no input; there are "
                     << llvm::join(names, ", ");
    auto type = dyn_cast<RankedTensorType>(types[number]);
    if (!type || failed(verifyCompatibleShape(type.getShape(), shape)))
      return error() << " does not fit " << types[number];
    types[number] = type.clone(shape);
  }

  SmallVector<std::string> missing;
  for (auto [name, type] : llvm::zip(names, types))
    if (isDynamic(type))
      missing.push_back("--shape " + name + "=" +
                        spell(cast<ShapedType>(type).getShape(), "N"));
  if (missing.empty())
    return types;
  return emitError(entry.getLoc(), "the inputs have dynamic dimensions; pass ")
         << llvm::join(missing, " ") << ", with a number for each N";
}

LogicalResult setShape(Value value, ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(value.getType());
  if (failed(verifyCompatibleShape(type.getShape(), shape)) ||
      llvm::any_of(shape, [](int64_t extent) { return extent < 0; }))
    return emitError(value.getLoc(), "a tensor of shape [")
           << spell(shape) << "] stands where " << type << " is declared";
  int64_t elements = 1;
  for (int64_t extent : shape)
    if (llvm::MulOverflow(elements, std::max<int64_t>(extent, 1), elements) ||
        elements > (1LL << 46) || shape.size() > maxRank)
      return emitError(value.getLoc(), "a tensor of shape [")
             << spell(shape) << "] has more than 2^46 elements or " << maxRank
             << " dimensions";
  value.setType(RankedTensorType::get(shape, type.getElementType()));
  return success();
}

LogicalResult makeStatic(Operation *op) { return ShapeInference(op).run(); }

bool changesShapes(scf::ForOp loop) {
  llvm::SetVector<Operation *> varying;
  ForwardSliceOptions options([](Operation *user) {
    return isa<arith::ArithDialect>(user->getDialect());
  });
  getForwardSlice(loop.getInductionVar(), &varying, options);
  auto varies = [&](Value size) {
    return size == loop.getInductionVar() ||
           varying.contains(size.getDefiningOp());
  };
  return loop
      .walk([&](tensor::ExtractSliceOp slice) {
        return llvm::any_of(slice.getSizes(), varies) ? WalkResult::interrupt()
                                                      : WalkResult::advance();
      })
      .wasInterrupted();
}

LogicalResult unroll(scf::ForOp loop) {
  ConstantFolder folder;
  std::optional<int64_t> first = folder.integer(loop.getLowerBound());
  std::optional<int64_t> end = folder.integer(loop.getUpperBound());
  int64_t step = folder.integer(loop.getStep()).value_or(0);
  if (!first || !end || !llvm::isInt<48>(*first) || !llvm::isInt<48>(*end) ||
      step < 1 || step > INT32_MAX || (*end - *first) / step > maxUnrolledTrips)
    return loop.emitOpError("cuts slices of changing size, so it needs "
                            "constant bounds and at most ")
           << maxUnrolledTrips << " trips";
  OpBuilder builder(loop);
  Scalars s(builder, loop.getLoc());
  SmallVector<Value> carried = loop.getInitArgs();
  for (int64_t at = *first; at < *end; at += step) {
    carried.insert(carried.begin(), s.integerLike(loop.getInductionVar(), at));
    carried = inlineRegion(builder, loop.getRegion(), carried);
  }
  loop->replaceAllUsesWith(carried);
  loop.erase();
  return success();
}

} // namespace tpuc
