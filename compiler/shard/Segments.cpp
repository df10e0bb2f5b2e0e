/// Dimensions that the rules tie together form a class, and must all have the
/// same segments, in proportion to their extents. Slices, paddings and
/// concatenations say where a class is cut. A class stays in one piece if some
/// op depends on the positions in it, or if segments would forbid a sharding
/// that its tensors could otherwise have.

#include "compiler/shard/Segments.h"

#include "compiler/ir/Explanations.h"

#include "llvm/ADT/IntEqClasses.h"

#include <set>

namespace tpuc::shard {
namespace {

using namespace stablehlo;

/// More cuts than this come from an unrolled loop, not from fused tensors.
constexpr size_t maxCuts = 15;
/// The largest dimension that is taken to count fused tensors, as the 3 does in
/// [tokens, 3, heads, depth].
constexpr int64_t maxStacked = 4;

/// A dimension of one of a node's tensors.
struct Place {
  size_t tensor, dim;
};

/// Says that an op's `pieces` are ranges of its dimension `whole`.
struct Link {
  struct Piece {
    Place place;
    int64_t start, end;
  };

  size_t node;
  Place whole;
  SmallVector<Piece, 3> pieces;
  /// For a reshape, the factor of its rule that the link replaces.
  int64_t replaced = -1;

  SmallVector<Place> places() const {
    SmallVector<Place> all = {whole};
    for (const Piece &piece : pieces)
      all.push_back(piece.place);
    return all;
  }
};

/// Finds the classes and their cuts, given the links.
class Classes {
public:
  Classes(const Graph &graph, ArrayRef<Link> links) : graph(graph) {
    for (const Variable &variable : graph.variables) {
      firstDims.push_back(members.size());
      for (size_t dim = 0; dim < variable.shape.size(); ++dim)
        members.emplace_back(firstDims.size() - 1, dim);
    }
    join(links);
    for (const Link &link : links)
      for (const Link::Piece &piece : link.pieces)
        for (int64_t position : {piece.start, piece.end})
          cut(link, position);
    // A piece may be cut further, as when k and v are first split off together.
    constexpr int maxNesting = 3;
    for (int depth = 0; depth < maxNesting; ++depth)
      for (const Link &link : links)
        for (const Link::Piece &piece : link.pieces)
          for (int64_t position : innerCutsOf(link, piece))
            cut(link, position);
    for (auto [variable, dim] : members)
      if (!keepsShardings(variable, dim))
        classOf(variable, dim).obstacle =
            "the shards do not divide each segment";
  }

  struct Class {
    /// Every extent in the class is a multiple of this.
    int64_t size = 0;
    /// The positions at which a dimension of that size is cut.
    std::set<int64_t> cuts;
    /// Why the class must stay in one piece, if it must.
    StringRef obstacle;
    SmallVector<std::pair<size_t, size_t>> members;
  };

  Class &classOf(size_t variable, size_t dim) {
    return classes[numbers[firstDims[variable] + dim]];
  }
  Class &classAt(size_t node, Place place) {
    return classOf(graph.nodes[node].variables[place.tensor], place.dim);
  }

  /// The sizes of the segments of a dimension with this extent.
  static Shape segmentsOf(const Class &own, int64_t extent) {
    Shape sizes;
    int64_t start = 0;
    for (int64_t end : own.cuts)
      sizes.push_back((end - std::exchange(start, end)) * extent / own.size);
    sizes.push_back(extent - start * extent / own.size);
    return sizes;
  }

  /// Whether each piece has exactly the segments of its range of the whole.
  bool isAligned(const Link &link) {
    const Class &whole = classAt(link.node, link.whole);
    if (!whole.obstacle.empty())
      return false;
    int64_t scale = extentOf(link) / whole.size;
    return llvm::all_of(link.pieces, [&](const Link::Piece &piece) {
      Shape inside;
      for (int64_t cut : whole.cuts)
        if (cut * scale > piece.start && cut * scale < piece.end)
          inside.push_back(cut * scale);
      return inside == innerCutsOf(link, piece);
    });
  }

private:
  static bool dependsOnPositions(const Node &node, const Rule::Factor &factor) {
    auto convolution = dyn_cast<ConvolutionOp>(node.op);
    if (node.edge)
      return !node.manual.empty();
    return isa<IotaOp, GatherOp, ScatterOp>(node.op) ||
           (convolution && convolution.getFeatureGroupCount() > 1) ||
           (factor.mustDivide && !isa<ReshapeOp>(node.op));
  }

  void join(ArrayRef<Link> links) {
    std::set<std::pair<size_t, int64_t>> replaced;
    for (const Link &link : links)
      replaced.emplace(link.node, link.replaced);
    numbers.grow(members.size());
    SmallVector<unsigned> pinned;
    for (auto [number, node] : llvm::enumerate(graph.nodes)) {
      SmallVector<std::optional<unsigned>> firsts(node.rule.factors.size());
      for (auto [variable, ties] : llvm::zip(node.variables, node.rule.ties)) {
        for (auto [dim, factor] : llvm::enumerate(ties)) {
          if (factor < 0 || replaced.contains({number, factor}))
            continue;
          auto own = static_cast<unsigned>(firstDims[variable] + dim);
          numbers.join(own, firsts[factor].value_or(own));
          firsts[factor] = own;
          if (dependsOnPositions(node, node.rule.factors[factor]))
            pinned.push_back(own);
        }
      }
    }
    numbers.compress();
    classes.resize(numbers.getNumClasses());
    for (auto [variable, dim] : members) {
      Class &own = classOf(variable, dim);
      own.size = std::gcd(own.size, graph.variables[variable].shape[dim]);
      own.members.emplace_back(variable, dim);
    }
    for (unsigned own : pinned)
      classes[numbers[own]].obstacle =
          "an iota, a look-up, a grouped convolution or a shard_map depends on "
          "the order of its elements";
  }

  int64_t extentOf(const Link &link) const {
    return graph.variables[graph.nodes[link.node].variables[link.whole.tensor]]
        .shape[link.whole.dim];
  }

  /// The cuts of a piece's own class, as positions in the whole. One that falls
  /// between two elements there is given as -1.
  Shape innerCutsOf(const Link &link, const Link::Piece &piece) {
    const Class &own = classAt(link.node, piece.place);
    Shape positions;
    if (own.obstacle.empty())
      for (int64_t cut : own.cuts) {
        int64_t scaled = cut * (piece.end - piece.start);
        positions.push_back(
            scaled % own.size == 0 ? piece.start + scaled / own.size : -1);
      }
    return positions;
  }

  void cut(const Link &link, int64_t position) {
    Class &whole = classAt(link.node, link.whole);
    int64_t extent = extentOf(link), scale = extent / whole.size;
    if (position <= 0 || position == extent)
      return;
    if (position % scale != 0 || whole.cuts.size() > maxCuts)
      whole.obstacle = "it is cut in too many ways";
    else
      whole.cuts.insert(position / scale);
  }

  /// Whether the dimension can still be sharded as its annotation says. An
  /// argument without one must keep every number of shards that it could have.
  bool keepsShardings(size_t number, size_t dim) {
    const Variable &variable = graph.variables[number];
    const Class &own = classOf(number, dim);
    if (own.cuts.empty() || !own.obstacle.empty())
      return true;
    int64_t extent = variable.shape[dim], unit = gcdOf(segmentsOf(own, extent));
    const Axes &wished = variable.wish.sharding[dim];
    if (number < graph.arguments.size() && variable.wish.isOpen[dim] &&
        wished.empty())
      return unit > 1 &&
             unit % std::gcd(extent, graph.mesh.topology.chips()) == 0;
    return unit > 1 && unit % graph.mesh.countOf(wished) == 0;
  }

  const Graph &graph;
  /// All dimensions of all variables are numbered in turn.
  SmallVector<size_t> firstDims;
  SmallVector<std::pair<size_t, size_t>> members;
  llvm::IntEqClasses numbers;
  std::vector<Class> classes;
};

/// The link of a slice, a padding or a concatenation along `dim`, if the op is
/// one. Ops are not verified yet, so the sizes must be seen to add up.
std::optional<Link> findLink(const Graph &graph, size_t number, size_t dim) {
  const Node &node = graph.nodes[number];
  size_t result = node.operandCount;
  auto extentOf = [&](size_t tensor) {
    ArrayRef<int64_t> shape = graph.variables[node.variables[tensor]].shape;
    return dim < shape.size() ? shape[dim] : 0;
  };
  auto at = [&](ArrayRef<int64_t> list) {
    return dim < list.size() ? list[dim] : -1;
  };
  Link link = {number, {result, dim}};
  if (auto slice = dyn_cast<SliceOp>(node.op)) {
    int64_t start = at(slice.getStartIndices());
    if (at(slice.getStrides()) != 1 ||
        at(slice.getLimitIndices()) != start + extentOf(result))
      return std::nullopt;
    link.whole.tensor = 0;
    link.pieces = {{{result, dim}, start, start + extentOf(result)}};
  } else if (auto pad = dyn_cast<PadOp>(node.op)) {
    int64_t start = at(pad.getEdgePaddingLow());
    if (at(pad.getInteriorPadding()) != 0 ||
        start + extentOf(0) + at(pad.getEdgePaddingHigh()) != extentOf(result))
      return std::nullopt;
    link.pieces = {{{0, dim}, start, start + extentOf(0)}};
  } else if (cast<ConcatenateOp>(node.op).getDimension() == dim) {
    int64_t end = 0;
    for (size_t tensor = 0; tensor < result; ++tensor) {
      link.pieces.push_back({{tensor, dim}, end, end + extentOf(tensor)});
      end += extentOf(tensor);
    }
  }
  int64_t extent = extentOf(link.whole.tensor);
  if (link.pieces.empty() ||
      llvm::any_of(link.pieces, [&](const Link::Piece &piece) {
        return piece.start < 0 || piece.start >= piece.end ||
               piece.end > extent || piece.end - piece.start == extent;
      }))
    return std::nullopt;
  return link;
}

/// The link of a reshape between [3 * heads * depth] and [3, heads, depth], if
/// the 3 is taken apart. The wide dimension then has three segments, and is
/// tied to the heads instead of to the 3.
std::optional<Link> findStack(const Graph &graph, Classes &classes,
                              size_t number, Place stack) {
  const Node &node = graph.nodes[number];
  ArrayRef<int64_t> shape = graph.variables[node.variables[stack.tensor]].shape;
  int64_t count = shape[stack.dim];
  int64_t factor = node.rule.ties[stack.tensor][stack.dim];
  const Classes::Class &own = classes.classAt(number, stack);
  if (factor < 0 || count > maxStacked || own.size != count ||
      std::ssize(own.cuts) != count - 1)
    return std::nullopt;
  size_t other = 1 - stack.tensor;
  size_t wide =
      llvm::find(node.rule.ties[other], factor) - node.rule.ties[other].begin();
  size_t next = std::find_if(shape.begin() + stack.dim + 1, shape.end(),
                             [](int64_t extent) { return extent > 1; }) -
                shape.begin();
  int64_t size = graph.variables[node.variables[other]].shape[wide] / count;
  // A dimension that comes from outside, such as a batch of two, may well be
  // the one to shard.
  bool isGiven = llvm::any_of(own.members, [&](auto member) {
    const Variable &variable = graph.variables[member.first];
    return variable.shape[member.second] == count &&
           (member.first < graph.arguments.size() ||
            !variable.wish.sharding[member.second].empty());
  });
  if (size == 1 || next == shape.size() || isGiven)
    return std::nullopt;
  Link link = {number, {other, wide}, {}, factor};
  for (int64_t i = 0; i < count; ++i)
    link.pieces.push_back({{stack.tensor, next}, i * size, (i + 1) * size});
  return link;
}

/// Calls `visit(node, place)` for each dimension of the first operand and of
/// the result of each op of these types.
template <typename... Ops>
void forEachPlace(const Graph &graph, function_ref<void(size_t, Place)> visit) {
  for (auto [number, node] : llvm::enumerate(graph.nodes))
    if (!node.edge && isa<Ops...>(node.op) && node.operandCount > 0)
      for (size_t tensor : {size_t{0}, node.operandCount})
        for (size_t dim = 0; dim < node.rule.ties[tensor].size(); ++dim)
          visit(number, {tensor, dim});
}

/// Adds a factor for the link to its op's rule, and returns its number.
int64_t tie(Graph &graph, const Link &link) {
  Node &node = graph.nodes[link.node];
  for (Shape &ties : node.rule.ties)
    std::ranges::replace(ties, link.replaced, -1);
  int64_t factor = std::ssize(node.rule.factors), size = 0;
  for (auto [tensor, dim] : link.places()) {
    node.rule.ties[tensor][dim] = factor;
    size = std::gcd(size, graph.variables[node.variables[tensor]].shape[dim]);
  }
  node.rule.factors.push_back({size, /*mustDivide=*/true});
  return factor;
}

/// Lets each factor have only such numbers of shards as divide the segments.
void limitFactors(Graph &graph) {
  for (Node &node : graph.nodes)
    for (auto [variable, ties] : llvm::zip(node.variables, node.rule.ties))
      for (auto [segments, tied] :
           llvm::zip(graph.variables[variable].segments, ties))
        if (tied >= 0 && !segments.empty()) {
          Rule::Factor &factor = node.rule.factors[tied];
          factor.size = std::gcd(factor.size, gcdOf(segments));
          factor.mustDivide = true;
        }
}

} // namespace

FusedDims findSegments(Graph &graph) {
  SmallVector<Link> links;
  forEachPlace<SliceOp, PadOp, ConcatenateOp>(
      graph, [&](size_t node, Place at) {
        if (at.tensor == 0 && graph.nodes[node].rule.ties[0][at.dim] < 0)
          if (std::optional<Link> link = findLink(graph, node, at.dim))
            links.push_back(*link);
      });
  if (links.empty())
    return {};
  std::optional<Classes> classes(std::in_place, graph, links);
  size_t count = links.size();
  forEachPlace<ReshapeOp>(graph, [&](size_t node, Place at) {
    if (std::optional<Link> link = findStack(graph, *classes, node, at))
      links.push_back(*link);
  });
  // A reshape whose link fails keeps its own rule, which joins classes again.
  while (std::exchange(count, links.size()) != links.size()) {
    classes.emplace(graph, links);
    llvm::erase_if(links, [&](const Link &link) {
      return link.replaced >= 0 && !classes->isAligned(link);
    });
  }

  FusedDims fused;
  DenseMap<const Classes::Class *, size_t> numbers;
  for (const Link &link : links) {
    const Classes::Class &whole = classes->classAt(link.node, link.whole);
    if (!classes->isAligned(link)) {
      fused.declined.push_back({link.node, link.whole.tensor, link.whole.dim,
                                whole.obstacle.empty()
                                    ? "its pieces are cut in other places"
                                    : whole.obstacle});
      continue;
    }
    FusedDims::Op op = {link.node, tie(graph, link)};
    for (Place place : link.places()) {
      const Classes::Class &own = classes->classAt(link.node, place);
      if (own.cuts.empty() || !own.obstacle.empty())
        continue;
      auto [known, isNew] = numbers.try_emplace(&own, fused.classes.size());
      op.classes.push_back(known->second);
      if (!isNew)
        continue;
      fused.classes.push_back(own.members);
      for (auto [number, dim] : own.members) {
        Variable &variable = graph.variables[number];
        variable.segments[dim] = Classes::segmentsOf(own, variable.shape[dim]);
      }
    }
    fused.ops.push_back(op);
  }
  limitFactors(graph);
  return fused;
}

void settleSegments(Graph &graph, const FusedDims &fused,
                    const CostModel &costs, const Shardings &shardings) {
  std::vector<bool> isNeeded(fused.classes.size());
  for (const FusedDims::Op &op : fused.ops)
    if (!costs.plan(graph.nodes[op.node], shardings).factors[op.factor].empty())
      for (size_t number : op.classes)
        isNeeded[number] = true;
  for (auto [number, members] : llvm::enumerate(fused.classes))
    if (!isNeeded[number])
      for (auto [variable, dim] : members)
        graph.variables[variable].segments[dim].clear();
  for (const FusedDims::Declined &op : fused.declined) {
    const Node &node = graph.nodes[op.node];
    if (!shardings[node.variables[op.tensor]][op.dim].empty())
      explain(node.op, "sharding",
              "dimension " + Twine(op.dim) + " is resharded for '" +
                  node.op->getName().stripDialect() +
                  "', and not sharded segment by segment: " + op.reason);
  }
}

} // namespace tpuc::shard
