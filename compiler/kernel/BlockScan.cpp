#include "compiler/kernel/BlockScan.h"

namespace tpuc {

/// A sum passes through up to this many additions within its chunk.
static constexpr int64_t longestChunk = 128;

ScanLayout::ScanLayout(const Target &target, ArrayRef<int64_t> block,
                       TypeRange state)
    : target(target), state(state), rows(block[0]), columns(block[2]) {
  const Target::Vector &unit = target.vector;
  int64_t latency = 4 * (unit.memoryLatencyCycles + unit.aluLatencyCycles);
  auto registersOf = [&](Shape extents, size_t laneDim, size_t sublaneDim) {
    extents[laneDim] = ceilDiv(extents[laneDim], unit.lanes);
    extents[sublaneDim] = ceilDiv(extents[sublaneDim], unit.sublanes);
    return productOf(extents);
  };
  enum : size_t { Row, Chunk, Column, Position };
  auto bestRegistersOf = [&](const Shape &extents, size_t laneDim) {
    int64_t least = productOf(extents);
    for (size_t dim = 0; dim < extents.size(); ++dim)
      if (dim != laneDim)
        least = std::min(least, registersOf(extents, laneDim, dim));
    return least;
  };

  int64_t leastCycles = INT64_MAX;
  for (int64_t most = std::min(unit.sublanes, longestChunk);
       most <= longestChunk; most *= 2) {
    int64_t length = std::min(most, block[1]);
    Shape plane = {rows, ceilDiv(block[1], length), columns};
    Shape all = {plane[Row], plane[Chunk], columns, length};
    for (size_t laneDim : {Column, Chunk, Row}) {
      // Unless the columns stay on the lanes, the copies pass through the XLUs,
      // which need the block's contiguous dimension on the sublanes.
      int64_t copying =
          laneDim == Column
              ? bestRegistersOf(all, laneDim)
              : registersOf(all, laneDim, columns > 1 ? Column : Position) *
                    ceilDiv(unit.xluIssueCycles, unit.xlus);
      int64_t scanning = std::max(
          latency, 2 * ceilDiv(productOf(plane), unit.sublanes * unit.lanes));
      int64_t cycles = 2 * copying + length * scanning +
                       llvm::Log2_64_Ceil(plane[Chunk]) * 2 *
                           (2 * latency + bestRegistersOf(plane, laneDim));
      if (cycles >= leastCycles)
        continue;
      leastCycles = cycles;
      chunkLength = length;
      strides.assign(plane.size(), 1);
      pitch = plane[laneDim];
      for (size_t dim : {Column, Chunk, Row})
        if (dim != laneDim)
          strides[dim] = std::exchange(pitch, pitch * plane[dim]);
      pitch = roundUp(pitch, unit.lanes);
    }
  }
}

BlockScan::BlockScan(const ScanLayout &layout, const Scalars &s, Value scratch,
                     int64_t length, bool reverse, Value isFresh,
                     Combine combine)
    : layout(layout), s(s),
      arrays(arraysIn(scratch, layout.state, layout.scratchElements())),
      length(length), chunks(ceilDiv(length, layout.chunkLength)),
      reverse(reverse), isFresh(isFresh), combine(combine) {}

std::array<BlockScan::Stripe, 2> BlockScan::stripes() const {
  int64_t full = layout.chunkLength, whole = length / full;
  auto stripeOf = [&](int64_t firstChunk, int64_t count, int64_t each) {
    int64_t before = firstChunk * full;
    return Stripe{{layout.rows, count, each, layout.columns},
                  firstChunk,
                  reverse ? length - before - each : before,
                  reverse ? -full : full};
  };
  return {stripeOf(0, whole, full), stripeOf(whole, 1, length % full)};
}

BlockParts BlockScan::inBlock(ArrayRef<BlockPart> parts,
                              const Stripe &stripe) const {
  return llvm::map_to_vector<4>(parts, [&](const BlockPart &part) {
    ArrayRef<int64_t> by = part.strides;
    return part.at(stripe.start * by[1],
                   {by[0], stripe.step * by[1], by[1], by[2]});
  });
}

/// Loops always walk a chunk of the block upward, as the XLUs need. A reverse
/// scan therefore walks the planes downward.
BlockParts BlockScan::inScratch(const Stripe &stripe) const {
  ArrayRef<int64_t> by = layout.strides;
  int64_t firstPlane = reverse ? stripe.extents[2] - 1 : 0;
  return partsAt(arrays, firstPlane * layout.pitch + stripe.firstChunk * by[1],
                 {by[0], by[1], reverse ? -layout.pitch : layout.pitch, by[2]});
}

BlockParts BlockScan::plane(int64_t number, int64_t chunk) const {
  return partsAt(arrays,
                 (layout.chunkLength + number) * layout.pitch +
                     chunk * layout.strides[1],
                 layout.strides);
}

int64_t BlockScan::prefixPlane() const {
  return ScanLayout::Prefixes + llvm::Log2_64_Ceil(chunks) % 2;
}

/// If the chunks lie on the lanes, a loop over one chunk would take a register
/// for each element. A loop over two can be transposed by the XLUs.
Shape BlockScan::firstChunk() const {
  bool areOnLanes = layout.strides[1] == 1 && layout.strides[2] > 1;
  return {layout.rows, areOnLanes ? 2 : 1, layout.columns};
}

void BlockScan::setCarry(ArrayRef<Attribute> constants) const {
  buildLoop(s, firstChunk(), {}, plane(ScanLayout::Carry),
            [&](const Scalars &inner, ValueRange) {
              return llvm::map_to_vector(constants, [&](Attribute constant) {
                return inner.constant(cast<TypedAttr>(constant));
              });
            });
}

void BlockScan::accumulate(ArrayRef<BlockPart> inputs, Load load) const {
  for (const Stripe &stripe : stripes())
    buildLoop(s, stripe.extents, inBlock(inputs, stripe), inScratch(stripe),
              [&](const Scalars &inner, ValueRange all) {
                return load(inner, all.take_front(inputs.size()),
                            inner.add(weighIndex(inner, {0, stripe.step, 1, 0}),
                                      stripe.start));
              });
  scanChunks();
  findPrefixes();
}

/// The running totals pass from one trip to the next through memory. A trip
/// takes several planes if the registers allow, to spare stores and latency.
void BlockScan::scanChunks() const {
  int64_t lanes = layout.target.vector.lanes, pitch = layout.pitch;
  size_t count = arrays.size();
  BlockParts totals = partsAt(plane(ScanLayout::Totals), 0, {0, lanes, 1});
  buildCopy(s, {1, pitch / lanes, lanes}, partsAt(arrays, 0, {0, lanes, 1}),
            totals);
  int64_t done = 1;
  int64_t most = std::clamp<int64_t>(
      layout.target.vector.registers / (2 * bytesOfAll(layout.state)), 1, 4);
  while (int64_t planes = std::min(most, layout.chunkLength - done)) {
    int64_t trips = (layout.chunkLength - done) / planes;
    BlockParts outputs = totals;
    for (int64_t i = 0; i < planes; ++i)
      outputs.append(
          partsAt(arrays, (done + i) * pitch, {planes * pitch, lanes, 1}));
    buildLoop(s, {trips, pitch / lanes, lanes}, {}, outputs,
              [&](const Scalars &inner, ValueRange old) {
                SmallVector<Value> total(old.take_front(count)), each;
                for (size_t at = count; at < old.size(); at += count) {
                  total = combine(inner, total, old.slice(at, count));
                  each.append(total);
                }
                total.append(each);
                return total;
              });
    done += trips * planes;
  }
}

SmallVector<Value> BlockScan::afterPrefix(const Scalars &inner, ValueRange pair,
                                          Value isFirst) const {
  ValueRange later = pair.slice(arrays.size(), arrays.size());
  return selectAll(inner, inner.both(isFirst, isFresh), later,
                   combine(inner, pair.take_front(arrays.size()), later));
}

/// Scans the carry and the totals by Hillis and Steele's method: each round
/// combines every entry with the one that lies a power of two before it.
void BlockScan::findPrefixes() const {
  auto over = [&](int64_t count) {
    return Shape{layout.rows, count, layout.columns};
  };
  int64_t from = ScanLayout::Prefixes, to = from + 1;
  buildCopy(s, firstChunk(), plane(ScanLayout::Carry), plane(from));
  buildCopy(s, over(chunks - 1), plane(ScanLayout::Totals), plane(from, 1));
  for (int64_t reach = 1; reach < chunks; reach *= 2) {
    buildCopy(s, reach == 1 ? firstChunk() : over(reach), plane(from),
              plane(to));
    buildLoop(s, over(chunks - reach), plane(from) + plane(from, reach),
              plane(to, reach), [&](const Scalars &inner, ValueRange all) {
                return afterPrefix(
                    inner, all, inner.equals(weighIndex(inner, {0, 1, 0}), 0));
              });
    std::swap(from, to);
  }
}

void BlockScan::store(ArrayRef<BlockPart> outputs, Store convert) const {
  ArrayRef<int64_t> by = layout.strides;
  for (const Stripe &stripe : stripes()) {
    BlockParts prefixes = partsAt(plane(prefixPlane(), stripe.firstChunk), 0,
                                  {by[0], by[1], 0, by[2]});
    buildLoop(s, stripe.extents, prefixes + inScratch(stripe),
              inBlock(outputs, stripe),
              [&](const Scalars &inner, ValueRange all) {
                Value isFirst = inner.equals(weighIndex(inner, {0, 1, 0, 0}),
                                             -stripe.firstChunk);
                return convert(inner, afterPrefix(inner, all, isFirst),
                               all.take_back(outputs.size()));
              });
  }
}

void BlockScan::advanceCarry() const {
  BlockParts last = partsAt(arrays,
                            (length - 1) % layout.chunkLength * layout.pitch +
                                (chunks - 1) * layout.strides[1],
                            layout.strides);
  buildLoop(s, firstChunk(), plane(prefixPlane(), chunks - 1) + last,
            plane(ScanLayout::Carry),
            [&](const Scalars &inner, ValueRange all) {
              return afterPrefix(inner, all, inner.boolean(chunks == 1));
            });
}

void BlockScan::applyOuterCarry(Value exists, Value endsSeries) {
  BlockParts outer = plane(ScanLayout::OuterCarry);
  size_t count = arrays.size();
  s.when(exists, [&] {
    buildLoop(s, {layout.rows, chunks, layout.columns},
              partsAt(outer, 0, {layout.strides[0], 0, layout.strides[2]}),
              plane(prefixPlane()), [&](const Scalars &inner, ValueRange all) {
                Value isFirst = inner.equals(weighIndex(inner, {0, 1, 0}), 0);
                ValueRange before = all.take_front(count);
                return selectAll(inner, inner.both(isFirst, isFresh), before,
                                 combine(inner, before, all.take_back(count)));
              });
  });
  s.when(endsSeries, [&] {
    buildLoop(s, firstChunk(), plane(ScanLayout::Carry), outer,
              [&](const Scalars &inner, ValueRange all) {
                ValueRange carry = all.take_front(count);
                return selectAll(inner, exists,
                                 combine(inner, all.take_back(count), carry),
                                 carry);
              });
  });
  isFresh = s.select(exists, s.boolean(false), isFresh);
}

void BlockScan::storeCarry(ArrayRef<BlockPart> outputs, Store convert) const {
  buildLoop(s, {layout.rows, 1, layout.columns}, plane(ScanLayout::Carry),
            outputs, [&](const Scalars &inner, ValueRange all) {
              return convert(inner, all.take_front(arrays.size()),
                             all.take_back(outputs.size()));
            });
}

} // namespace tpuc
