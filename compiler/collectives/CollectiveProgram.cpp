#include "compiler/collectives/CollectiveProgram.h"

#include "compiler/analysis/StridedLayout.h"

namespace tpuc {

using tpusim::Identity;

CollectiveProgram::CollectiveProgram(kernel::ExchangeAttr exchange,
                                     const Topology &topology,
                                     ValueRange tensors)
    : exchange(exchange),
      groups(topology, exchange.getChips(), exchange.getCount()),
      elementBytes(elementBytesOf(exchange.getElement())), chunk{1} {
  ArrayRef<int64_t> sourceShape = shapeOf(tensors.front());
  if (exchange.getPattern() == kernel::Pattern::AllToAll &&
      exchange.getSourceDim() < 0)
    ragged = Ragged{shapeOf(tensors[1]).back(), sourceShape.front(),
                    shapeOf(tensors[2]).front(),
                    productOf(sourceShape.drop_front())};
  int64_t sourceDim = -1, destDim = -1;
  for (int64_t dim = 0; dim < std::ssize(sourceShape); ++dim) {
    bool cutsSource = dim == exchange.getSourceDim();
    bool cutsDest = dim == exchange.getDestDim();
    if (dim > 0 && (cutsSource || cutsDest))
      chunk.push_back(1);
    chunk.back() *= sourceShape[dim] / (cutsSource ? groups.size : 1);
    sourceDim = cutsSource ? std::ssize(chunk) - 1 : sourceDim;
    destDim = cutsDest ? std::ssize(chunk) - 1 : destDim;
  }
  auto endOf = [&](int64_t dim) {
    Shape whole = chunk;
    if (dim >= 0)
      whole[dim] *= groups.size;
    End end = {nullptr, StridedLayout::rowMajor(whole).strides};
    for (int64_t &stride : end.strides)
      stride *= elementBytes;
    end.rankStride = dim < 0 ? 0 : chunk[dim] * end.strides[dim];
    return end;
  };
  partial = source = endOf(sourceDim);
  dest = endOf(destDim);
  exchange.getInRings() ? planRings() : planDirect();
}

/// Chooses `cutDim`, so that the pieces are about equal in size and still
/// consist of long contiguous runs.
void CollectiveProgram::chooseCut(int64_t pieces) {
  constexpr int64_t goodRunBytes = 512;
  auto scoreOf = [&](size_t dim) {
    int64_t wanted =
        dim + 1 == chunk.size() ? 2 * goodRunBytes / elementBytes : 4;
    return std::min(1.0, static_cast<double>(chunk[dim]) /
                             static_cast<double>(wanted * pieces));
  };
  for (size_t dim = 1; dim < chunk.size(); ++dim)
    cutDim = scoreOf(dim) > scoreOf(cutDim) ? dim : cutDim;
  if (cutDim + 1 == chunk.size() &&
      chunk.back() * elementBytes >= 16 * goodRunBytes * pieces)
    granule = goodRunBytes / elementBytes;
}

int64_t CollectiveProgram::semaphoreCount() const {
  return 1 + (exchange.getInRings() ? chainCount() * semaphoresPerChain()
                                    : groups.size * halves);
}

int64_t CollectiveProgram::signalCount() const {
  if (exchange.isWithHost())
    return 1;
  if (exchange.getInRings())
    return chainCount();
  // A chip counts the copies that have landed, and the peers that it has
  // served.
  return ((ragged ? ragged->slices : groups.size) + groups.size) * halves;
}

std::string CollectiveProgram::describe() const {
  if (ragged)
    return std::to_string(ragged->slices) + " slices for " +
           std::to_string(groups.size) + " chips, sent directly";
  std::string text = std::to_string(productOf(chunk) * elementBytes) + " bytes";
  if (exchange.isWithHost())
    return text + " over the link to the host";
  if (exchange.getPattern() == kernel::Pattern::Permute)
    return text + " to one chip";
  text += " for each of " + std::to_string(groups.size) + " chips, ";
  return text + (exchange.getInRings()
                     ? "in " + std::to_string(chainCount()) + " rings"
                     : "sent directly");
}

void CollectiveProgram::build(const Scalars &scalars, ValueRange arguments,
                              bool asksFirst) {
  s = &scalars;
  source.address = arguments[0];
  dest.address = arguments[ragged ? 2 : 1];
  if (ragged)
    fetchTable(arguments[1]);
  partial.address = arguments.drop_back().back();
  done = arguments.back();
  if (exchange.isWithHost())
    copy(source, dest, {s->index(0), s->index(chunk[cutDim])}, {}, done,
         s->add(done, 1), noHops());
  else if (exchange.getInRings())
    buildRings();
  else if (exchange.getPattern() == kernel::Pattern::Permute)
    buildPermutation(asksFirst);
  else
    buildDirect(asksFirst);
}

CollectiveProgram::Piece CollectiveProgram::pieceOf(int64_t start, int64_t end,
                                                    Value number,
                                                    int64_t count) const {
  auto startOf = [&](Value piece) {
    Value granules =
        s->div(s->mul(piece, ceilDiv(end - start, granule)), count);
    return s->min(s->add(s->mul(granules, granule), start), end);
  };
  Value first = startOf(number);
  return {first, s->sub(startOf(s->add(number, 1)), first)};
}

Value CollectiveProgram::chip() const {
  return s->make<tpu::IdentifyOp>(s->builder.getIndexType(), Identity::Chip);
}

/// This chip's place on the leg. It is computed from the chip's number, so it
/// may be used only in addresses. If it decided a branch or a route, the
/// simulator could no longer simulate one chip in place of all that behave
/// alike.
Value CollectiveProgram::placeOn(const Leg &leg) const {
  return s->rem(
      s->div(chip(), groups.topology.strideOf(leg.axis) * leg.spacing),
      leg.size);
}

CollectiveProgram::Hops CollectiveProgram::noHops() const {
  return Hops(tpusim::maxAxes, s->index(0));
}

Value CollectiveProgram::hopsAlong(const Leg &leg, Value shift) const {
  if (leg.isClosed)
    return s->mul(shift, leg.spacing);
  auto axis = static_cast<Identity>(static_cast<int>(Identity::X) + leg.axis);
  Value place = s->div(s->make<tpu::IdentifyOp>(s->builder.getIndexType(), axis,
                                                leg.spacing * leg.size),
                       leg.spacing);
  Value other = s->rem(s->add(s->add(place, shift), leg.size), leg.size);
  return s->mul(s->sub(other, place), leg.spacing);
}

CollectiveProgram::End CollectiveProgram::locate(End end, Value rank,
                                                 const Piece &piece,
                                                 ArrayRef<Leg> held) const {
  end.address =
      s->add(s->add(end.address, s->mul(piece.start, end.strides[cutDim])),
             s->mul(rank, end.rankStride));
  for (const Leg &leg : held)
    end.strides.insert(end.strides.begin(), leg.rankStride * end.rankStride);
  return end;
}

void CollectiveProgram::copy(const End &from, const End &to, const Piece &piece,
                             ArrayRef<Leg> held, Value semaphore, Value queue,
                             const Hops &hops, const End *onto) const {
  auto shape =
      llvm::map_to_vector(chunk, [&](int64_t n) { return s->index(n); });
  shape[cutDim] = piece.extent;
  for (const Leg &leg : held)
    shape.insert(shape.begin(), s->index(leg.size));
  s->create<tpu::IciCopyOp>(
      elementTypeOf(exchange.getElement()), to.address, to.strides,
      from.address, from.strides, shape, semaphore, queue, hops,
      onto ? exchange.getCombiner() : nullptr,
      onto ? s->sub(onto->address, to.address) : s->index(0),
      onto ? onto->strides : Shape(),
      exchange.getPattern() == kernel::Pattern::ToHost,
      exchange.getPattern() == kernel::Pattern::FromHost);
}

void CollectiveProgram::signal(Value semaphore, Value queue,
                               const Hops &hops) const {
  s->create<tpu::IciSignalOp>(semaphore, queue, hops);
}

void CollectiveProgram::wait(Value semaphore, Value queue) const {
  s->create<tpu::IciWaitOp>(semaphore, s->index(1), queue);
}

} // namespace tpuc
