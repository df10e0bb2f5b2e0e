#include "sim/isa/Operations.h"

namespace tpusim {

Footprint WeightLoad::footprint() const {
  return {{Region::ofElements(Space::Vmem, address, type,
                              transposed ? depth : columns,
                              {transposed ? columns : depth}, {stride})},
          {}};
}

int64_t Matmul::usefulMacs() const {
  if (part != Part::Rounded || weights.part != Part::Rounded)
    return 0;
  return rows.product() * weights.depth * weights.columns;
}

Footprint Matmul::footprint() const {
  return {{Region::ofElements(Space::Vmem, source, type, weights.depth, rows,
                              sourceStrides)},
          {Region::of(Space::Vmem, dest, resultBytes * weights.columns, rows,
                      destStrides)}};
}

int VectorOp::sourceCount() const {
  if (opcode == Opcode::VectorAlu)
    return infoOf(alu.op).arity;
  return opcode != Opcode::VectorLoad && opcode != Opcode::VectorIota;
}

Footprint VectorLoop::footprint() const {
  Footprint footprint;
  for (const VectorOp &op : body)
    if (op.accessesMemory())
      (op.opcode == Opcode::VectorLoad ? footprint.reads : footprint.writes)
          .push_back(Region::ofElements(Space::Vmem, op.address, op.alu.type, 1,
                                        shape, op.strides));
  return footprint;
}

Dims Transfer::copiedShape() const {
  Dims copied = shape;
  for (int dim = 0; dim < shape.size(); ++dim)
    copied[dim] = std::max<int64_t>(shape[dim] - padLow[dim] - padHigh[dim], 0);
  return copied;
}

Footprint Transfer::footprint() const {
  Dims read = copiedShape();
  Dims written = shape;
  if (isIndexed() && shape[0] > 0)
    (opcode == Opcode::DmaGather ? read : written)[0] = limit;
  auto regionOf = [&](const End &end, const Dims &extents) {
    return Region::ofElements(end.space, end.address, type, 1, extents,
                              end.strides);
  };
  Footprint footprint = {{regionOf(source, read)}, {regionOf(dest, written)}};
  if (isIndexed())
    footprint.reads.push_back(Region::of(index.space, index.address, indexBytes,
                                         {shape[0]}, {indexBytes}));
  return footprint;
}

CopyRuns CopyRuns::of(int64_t elementBytes, const Dims &shape,
                      const Dims &destStrides, const Dims &sourceStrides) {
  CopyRuns runs;
  runs.runBytes = elementBytes;
  int rank = shape.size();
  for (; rank > 0; --rank) {
    int dim = rank - 1;
    if (shape[dim] != 1 && (destStrides[dim] != runs.runBytes ||
                            sourceStrides[dim] != runs.runBytes))
      break;
    runs.runBytes *= shape[dim];
  }
  for (int dim = 0; dim < rank; ++dim) {
    runs.counts.append(shape[dim]);
    runs.destStrides.append(destStrides[dim]);
    runs.sourceStrides.append(sourceStrides[dim]);
  }
  return runs;
}

Dims denseStrides(const Dims &shape, int64_t elementBytes) {
  Dims strides(shape.size(), elementBytes);
  for (int dim = shape.size() - 2; dim >= 0; --dim)
    strides[dim] = strides[dim + 1] * shape[dim + 1];
  return strides;
}

} // namespace tpusim
