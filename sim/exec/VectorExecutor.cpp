#include "sim/exec/VectorExecutor.h"

#include "sim/exec/PackedLanes.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace tpusim {

std::optional<VectorExecutor::FailedCheck>
VectorExecutor::run(const VectorLoop &loop, std::byte *vmem) {
  if (loop.shape.product() == 0)
    return std::nullopt;
  int rank = loop.shape.size();
  int64_t columns = rank > 0 ? loop.shape[rank - 1] : 1;
  int64_t rows = rank > 1 ? loop.shape[rank - 2] : 1;
  int64_t batchColumns = std::min(columns, batchLanes);
  int64_t batchRows = std::min(rows, batchLanes / batchColumns);
  bindSources(loop, batchRows * batchColumns);

  Dims batches = loop.shape;
  if (rank > 0)
    batches[rank - 1] = ceilDiv(columns, batchColumns);
  if (rank > 1)
    batches[rank - 2] = ceilDiv(rows, batchRows);
  std::optional<FailedCheck> failed;
  forEachIndex(batches, [&](const Dims &index) {
    Batch batch = {index, 1, 1};
    if (rank > 0)
      batch.columns = std::min(
          batchColumns, columns - (batch.origin[rank - 1] *= batchColumns));
    if (rank > 1)
      batch.rows =
          std::min(batchRows, rows - (batch.origin[rank - 2] *= batchRows));
    if (!failed)
      failed = runBatch(loop, batch, vmem);
  });
  return failed;
}

void VectorExecutor::bindSources(const VectorLoop &loop, int64_t lanes) {
  int64_t next = registerCount + 2;
  size_t needed = next;
  for (const VectorOp &op : loop.body)
    for (int i = 0; i < op.sourceCount(); ++i)
      needed += op.sources[i].kind == Operand::Vector ? 0 : 2;
  registers.resize(std::max(needed, registers.size()));

  sourcesOfOps.clear();
  for (const VectorOp &op : loop.body) {
    Sources &sources = sourcesOfOps.emplace_back();
    for (int i = 0; i < op.sourceCount(); ++i) {
      Operand source = op.sources[i];
      if (source.kind == Operand::Vector) {
        sources[i] = lanesOf(source.value);
        continue;
      }
      loadLanes(op.alu.operandType(i), lanesOf(next),
                {reinterpret_cast<std::byte *>(&source.value), 1, lanes, 0, 0});
      sources[i] = lanesOf(next);
      next += 2;
    }
  }
}

std::optional<VectorExecutor::FailedCheck>
VectorExecutor::runBatch(const VectorLoop &loop, const Batch &batch,
                         std::byte *vmem) {
  int rank = loop.shape.size();
  const Sources *sources = sourcesOfOps.data();
  for (const VectorOp &op : loop.body) {
    auto first = [&] { return op.address + op.strides.dot(batch.origin); };
    auto plane = [&]() -> LanePlane {
      return {vmem + byteAddressOf(op.alu.type, first()), batch.rows,
              batch.columns, rank > 1 ? op.strides[rank - 2] : 0,
              rank > 0 ? op.strides[rank - 1] : 0};
    };
    if (op.accessesMemory() && isPacked(op.alu.type)) {
      accessPackedLanes(op,
                        op.opcode == Opcode::VectorLoad
                            ? lanesOf(op.dest)
                            : const_cast<std::byte *>((*sources)[0]),
                        plane(), first() & 1);
      ++sources;
      continue;
    }
    switch (op.opcode) {
    case Opcode::VectorLoad:
      loadLanes(op.alu.type, lanesOf(op.dest), plane());
      break;
    case Opcode::VectorStore:
      storeLanes(op.alu.type, (*sources)[0], plane(), op.alu.op == AluOp::Cvt);
      break;
    case Opcode::VectorReduce:
      reduceLanes(op.alu.op, op.alu.type, (*sources)[0], plane());
      break;
    case Opcode::VectorIota:
      writeIota(op, batch);
      break;
    case Opcode::VectorCheck: {
      std::span lanes(reinterpret_cast<const int64_t *>((*sources)[0]),
                      batch.rows * batch.columns);
      int64_t limit = op.sources[1].value;
      auto outside = std::ranges::find_if(
          lanes, [&](int64_t value) { return value < 0 || value >= limit; });
      if (outside != lanes.end())
        return FailedCheck{static_cast<size_t>(&op - loop.body.data()),
                           *outside, limit};
      break;
    }
    default:
      compute(op, *sources, batch.rows * batch.columns);
    }
    ++sources;
  }
  return std::nullopt;
}

void VectorExecutor::compute(const VectorOp &op, const Sources &sources,
                             int64_t count) {
  // A result that overwrites a source of another width would destroy lanes
  // that have not been read yet, so it goes through a staging register.
  bool wideResult = isWide(op.alu.resultType());
  bool staged = false;
  for (int i = 0; i < op.sourceCount(); ++i)
    staged |= op.sources[i].kind == Operand::Vector &&
              op.sources[i].value / 2 == op.dest / 2 &&
              isWide(op.alu.operandType(i)) != wideResult;
  computeLanes(op.alu, lanesOf(staged ? registerCount : op.dest), sources,
               count);
  if (staged)
    std::memcpy(lanesOf(op.dest), lanesOf(registerCount),
                count * (wideResult ? 8 : 4));
}

void VectorExecutor::writeIota(const VectorOp &op, const Batch &batch) {
  auto *lanes = reinterpret_cast<uint32_t *>(lanesOf(op.dest));
  auto dim = static_cast<int>(op.sources[0].value);
  int rank = batch.origin.size();
  auto first = static_cast<uint32_t>(batch.origin[dim]);
  for (int64_t row = 0; row < batch.rows; ++row, lanes += batch.columns) {
    if (dim == rank - 1)
      std::iota(lanes, lanes + batch.columns, first);
    else
      std::fill_n(lanes, batch.columns, first + (dim == rank - 2 ? row : 0));
  }
}

} // namespace tpusim
