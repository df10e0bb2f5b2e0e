#include "compiler/shard/Graph.h"

#include "compiler/import/stablehlo/StaticShapes.h"

namespace tpuc::shard {

using namespace stablehlo;

const Axes &Node::prefixOf(size_t tensor, size_t dim) const {
  static const Axes none;
  return tensor == outer && !manual.empty() ? manual[dim] : none;
}

namespace {

constexpr double guessedTrips = 8;

class GraphBuilder {
public:
  GraphBuilder(Graph &graph, const Annotations &annotations)
      : graph(graph), annotations(annotations) {}

  void run() {
    func::FuncOp entry = graph.entry;
    for (BlockArgument argument : entry.getArguments()) {
      graph.arguments.push_back(addBoundary(argument));
      graph.variables.back().isEarly = true;
      annotate(graph.arguments.back(), argument.getType(), argument.getLoc(),
               entry.getArgAttr(argument.getArgNumber(), shardingAttribute));
    }
    for (OpOperand &result : entry.front().back().getOpOperands()) {
      Type type = result.get().getType();
      graph.results.push_back(add(type, entry.getLoc()));
      annotate(
          graph.results.back(), type, entry.getLoc(),
          entry.getResultAttr(result.getOperandNumber(), shardingAttribute));
    }
    visit(entry.front());
    passOn(&entry.front().back(), graph.results);
  }

private:
  size_t add(Type type, Location location) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || !tensor.hasStaticShape())
      throw ShardingError{location,
                          "only tensors with static shapes can be sharded"};
    Variable &variable = graph.variables.emplace_back();
    variable.shape = Shape(tensor.getShape());
    variable.segments.resize(tensor.getRank());
    variable.elementBytes = elementBytesOf(type);
    variable.wish = {Sharding(tensor.getRank()),
                     SmallVector<bool>(tensor.getRank(), true), manualAxes};
    return graph.variables.size() - 1;
  }

  size_t add(Value value) {
    size_t variable = add(value.getType(), value.getLoc());
    if (failed(setShape(value, shapeOf(value))))
      throw ShardingError{value.getLoc()};
    return numbers[value] = variable;
  }

  size_t addBoundary(Value value) {
    size_t variable = add(value);
    graph.variables[variable].values.push_back(value);
    return variable;
  }

  void annotate(size_t variable, Annotation wish, Location location) {
    if ((setOf(wish.sharding) & manualAxes) != 0)
      throw ShardingError{location,
                          "a sharding names an axis that is manual there"};
    wish.replicated |= manualAxes;
    graph.variables[variable].wish = std::move(wish);
    graph.variables[variable].isRemade = false;
  }

  void annotate(size_t variable, Type type, Location location, Attribute text) {
    if (text)
      annotate(variable,
               annotations.read(graph.mesh, text, type, location).front(),
               location);
  }

  Node &addNode(Node node) {
    node.repeats = repeats;
    for (size_t variable : node.variables)
      graph.variables[variable].nodes.push_back(graph.nodes.size());
    return graph.nodes.emplace_back(std::move(node));
  }

  Node &addEdge(OpOperand &use, size_t target, ArrayRef<int64_t> shape) {
    return addNode({use.getOwner(),
                    &use,
                    Rule::identity(shape),
                    {numbers.at(use.get()), target},
                    1});
  }

  static void require(bool holds, Operation *op) {
    if (!holds)
      throw ShardingError{op->getLoc(), "the shapes around '" +
                                            op->getName().getStringRef().str() +
                                            "' do not match"};
  }

  void passOn(Operation *op, ArrayRef<size_t> targets) {
    require(op->getNumOperands() == targets.size(), op);
    for (auto [use, target] : llvm::zip(op->getOpOperands(), targets)) {
      require(shapeOf(use.get()) == ArrayRef(graph.variables[target].shape),
              op);
      addEdge(use, target, shapeOf(use.get()));
    }
  }

  void visit(Block &block) {
    for (Operation &op : block.without_terminator()) {
      if (!isa<StablehloDialect, chlo::ChloDialect, sdy::SdyDialect>(
              op.getDialect()) &&
          !isa<arith::ConstantOp>(op))
        throw ShardingError{op.getLoc(),
                            "only StableHLO can be sharded, and not '" +
                                op.getName().getStringRef().str() + "'"};
      if (auto manual = dyn_cast<sdy::ManualComputationOp>(op))
        visitManual(manual);
      else if (isa<WhileOp, IfOp, CaseOp, OptimizationBarrierOp>(op))
        visitControl(&op);
      else
        visitOp(&op);
      if (Attribute text = op.removeAttr(shardingAttribute))
        for (auto [result, wish] :
             llvm::zip(op.getResults(),
                       annotations.read(graph.mesh, text, op.getResultTypes(),
                                        op.getLoc())))
          annotate(numbers.at(result), wish, op.getLoc());
    }
  }

  void visitOp(Operation *op) {
    visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
      require(shapeOf(use->get()).empty(), op);
    });
    Node node = {op};
    for (Value operand : op->getOperands())
      node.variables.push_back(numbers.at(operand));
    node.operandCount = op->getNumOperands();
    for (Value result : op->getResults())
      node.variables.push_back(add(result));
    node.rule = Rule::of(op);
    if (isa<ConstantOp, IotaOp, BroadcastInDimOp>(op) &&
        !node.rule.factors.empty())
      graph.variables.back().isRemade = true;
    if (node.operandCount == 1 && op->getNumResults() == 1)
      graph.variables.back().isEarly =
          graph.variables[node.variables.front()].isEarly;
    if (isa<sdy::ShardingConstraintOp, sdy::ReshardOp>(op))
      annotate(node.variables.back(), op->getResult(0).getType(), op->getLoc(),
               op->getAttr("sharding"));
    addNode(std::move(node));
    countSummands(op);
  }

  void countSummands(Operation *op) {
    SmallVector<size_t> products;
    if (isa<DotGeneralOp>(op))
      products = {numbers.at(op->getResult(0))};
    if (isa<AddOp, ConvertOp, ReshapeOp>(op) &&
        llvm::all_of(op->getOperands(), [&](Value v) {
          return v.hasOneUse() && productsIn.contains(v);
        }))
      for (Value operand : op->getOperands())
        products.append(productsIn[operand]);
    for (size_t product : products)
      graph.variables[product].summands = static_cast<double>(products.size());
    if (!products.empty())
      productsIn[op->getResult(0)] = products;
  }

  /// Each value that a loop carries is a single variable, from the body's
  /// argument to the loop's result, so its sharding is the same in every trip.
  void visitControl(Operation *op) {
    auto state = llvm::map_to_vector(op->getResults(),
                                     [&](Value v) { return addBoundary(v); });
    auto loop = dyn_cast<WhileOp>(op);
    if (!isa<IfOp, CaseOp>(op))
      passOn(op, state);
    double outside =
        std::exchange(repeats, repeats * (loop ? guessedTrips : 1));
    for (Region &region : op->getRegions()) {
      Block &block = region.front();
      require(!block.empty() && isa<ReturnOp>(block.back()) &&
                  (loop ? block.getArgumentTypes() == op->getResultTypes()
                        : block.args_empty()),
              op);
      for (auto [argument, variable] : llvm::zip(block.getArguments(), state)) {
        numbers[argument] = variable;
        graph.variables[variable].values.push_back(argument);
      }
      visit(block);
      if (!loop || &region != &loop.getCond())
        passOn(&block.back(), state);
    }
    repeats = outside;
  }

  /// Removes the manual axes from the front of each dimension of `wish`, and
  /// returns them.
  Sharding takeManual(Annotation &wish, AxisSet axes, Value outer, Value inner,
                      Operation *op) const {
    Sharding manual;
    require(shapeOf(outer).size() == shapeOf(inner).size(), op);
    for (auto [own, whole, part] :
         llvm::zip(wish.sharding, shapeOf(outer), shapeOf(inner))) {
      auto *end =
          llvm::find_if(own, [&](uint8_t axis) { return !has(axes, axis); });
      manual.emplace_back(own.begin(), end);
      own.erase(own.begin(), end);
      require(whole == part * graph.mesh.countOf(manual.back()) &&
                  part % graph.mesh.countOf(own) == 0,
              op);
    }
    return manual;
  }

  void visitManual(sdy::ManualComputationOp op) {
    const Mesh &mesh = graph.mesh;
    Location location = op.getLoc();
    Block &block = op.getBody().front();
    auto ins = annotations.read(mesh, op.getInShardings(), op.getOperandTypes(),
                                location);
    auto outs = annotations.read(mesh, op.getOutShardings(),
                                 op.getResultTypes(), location);
    require(ins.size() + outs.size() > 0 &&
                block.getNumArguments() == ins.size() &&
                isa<sdy::ReturnOp>(block.back()) &&
                block.back().getNumOperands() == outs.size(),
            op);
    AxisSet axes =
        annotations.readAxes(mesh, (outs.empty() ? ins : outs).front().mesh,
                             op.getManualAxes(), location);
    auto addEven = [&](Value value, const Annotation &wish) {
      size_t variable = addBoundary(value);
      annotate(variable, wish, location);
      graph.variables[variable].isEven = true;
      return variable;
    };

    AxisSet outside = std::exchange(manualAxes, manualAxes | axes);
    for (auto [use, argument, wish] :
         llvm::zip(op->getOpOperands(), block.getArguments(), ins)) {
      Sharding manual = takeManual(wish, axes, use.get(), argument, op);
      addEdge(use, addEven(argument, wish), shapeOf(argument)).manual = manual;
    }
    visit(block);
    manualAxes = outside;
    for (auto [use, result, wish] :
         llvm::zip(block.back().getOpOperands(), op.getResults(), outs)) {
      wish.replicated |= axes & ~setOf(wish.sharding);
      Node &edge = addEdge(use, addEven(result, wish), shapeOf(use.get()));
      edge.manual = takeManual(wish, axes, result, use.get(), op);
      edge.outer = 1;
    }
  }

  Graph &graph;
  const Annotations &annotations;
  DenseMap<Value, size_t> numbers;
  /// For each value that is a sum of matmul results, the variables of those
  /// results.
  DenseMap<Value, SmallVector<size_t>> productsIn;
  /// The manual axes of all regions around the current op.
  AxisSet manualAxes = 0;
  double repeats = 1;
};

} // namespace

Graph::Graph(func::FuncOp entry, const Mesh &mesh,
             const Annotations &annotations)
    : entry(entry), mesh(mesh) {
  GraphBuilder(*this, annotations).run();
}

Shardings Graph::unsplit() const {
  Shardings shardings;
  shardings.reserve(variables.size());
  for (const Variable &variable : variables)
    shardings.emplace_back(variable.shape.size());
  return shardings;
}

int64_t Graph::bytesOf(size_t variable, const Sharding &sharding) const {
  return productOf(mesh.partOf(variables[variable].shape, sharding)) *
         variables[variable].elementBytes;
}

} // namespace tpuc::shard
