#include "sim/exec/VectorExecutor.h"

#include "sim/exec/PackedLanes.h"
#include "sim/exec/Sleef.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace tpusim {
namespace {

constexpr int64_t batchLanes = 1024;

/// A loop is computed in *batches*, which are rectangles in its last two
/// dimensions. Each operation runs over all the lanes of one at once, however
/// few the target's registers have.
struct Batches {
  explicit Batches(const Dims &shape) : sizes(shape.size(), 1), counts(shape) {
    int64_t room = batchLanes;
    for (int dim = shape.size() - 1; dim >= std::max(shape.size() - 2, 0);
         --dim) {
      sizes[dim] = std::min(shape[dim], room);
      counts[dim] = ceilDiv(shape[dim], sizes[dim]);
      room /= sizes[dim];
    }
  }

  Dims sizes, counts;
};

/// The batches from `first` up to `end` along one dimension, if there is one.
struct Slab {
  int dim = -1;
  int64_t first = 0, end = 0;
};

class BatchRunner {
public:
  std::optional<FailedCheck> run(const VectorLoop &loop, const Batches &batches,
                                 Slab slab, std::byte *vmem);

private:
  struct alignas(64) Register {
    std::array<std::byte, 4 * batchLanes> bytes;
  };

  /// `origin` is the index of its first element, in all dimensions.
  struct Batch {
    Dims origin;
    int64_t rows, columns;
  };

  using Sources = std::array<const std::byte *, 3>;

  std::byte *lanesOf(int64_t number) { return registers[number].bytes.data(); }
  void bindSources(const VectorLoop &loop, int64_t lanes);
  std::optional<FailedCheck> runBatch(const VectorLoop &loop,
                                      const Batch &batch, std::byte *vmem);
  void compute(const VectorOp &op, const Sources &sources, int64_t count);
  void writeIota(const VectorOp &op, const Batch &batch);

  int64_t registerCount = 0;
  /// The loop's registers, two for staging, then two for each immediate.
  std::vector<Register> registers;
  std::vector<Sources> sourcesOfOps;
};

std::optional<FailedCheck> BatchRunner::run(const VectorLoop &loop,
                                            const Batches &batches, Slab slab,
                                            std::byte *vmem) {
  bindSources(loop, batches.sizes.product());
  Dims counts = batches.counts;
  if (slab.dim >= 0)
    counts[slab.dim] = slab.end - slab.first;
  int rank = counts.size();
  std::optional<FailedCheck> failed;
  forEachIndex(counts, [&](Dims origin) {
    for (int dim = 0; dim < rank; ++dim)
      origin[dim] = (origin[dim] + (dim == slab.dim ? slab.first : 0)) *
                    batches.sizes[dim];
    auto extentOf = [&](int dim) -> int64_t {
      return dim < 0
                 ? 1
                 : std::min(batches.sizes[dim], loop.shape[dim] - origin[dim]);
    };
    if (!failed)
      failed = runBatch(loop, {origin, extentOf(rank - 2), extentOf(rank - 1)},
                        vmem);
  });
  return failed;
}

void BatchRunner::bindSources(const VectorLoop &loop, int64_t lanes) {
  // A 64-bit value also fills the register after its own.
  registerCount = 0;
  for (const VectorOp &op : loop.body) {
    registerCount = std::max<int64_t>(registerCount, (op.dest | 1) + 1);
    for (const Operand &source : op.sources)
      if (source.kind == Operand::Vector)
        registerCount = std::max(registerCount, (source.value | 1) + 1);
  }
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

std::optional<FailedCheck> BatchRunner::runBatch(const VectorLoop &loop,
                                                 const Batch &batch,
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

void BatchRunner::compute(const VectorOp &op, const Sources &sources,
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

void BatchRunner::writeIota(const VectorOp &op, const Batch &batch) {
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

/// Whether no slab along `dim` touches what another writes. That holds if each
/// store shares bytes only with accesses of the same stride along it, and those
/// of the first batch along `dim` share none with those of any other batch.
bool hasIndependentSlabs(const VectorLoop &loop, const Batches &batches,
                         int dim) {
  Dims first = loop.shape, rest = loop.shape;
  rest[dim] -= first[dim] = batches.sizes[dim];
  auto regionOf = [](const VectorOp &op, const Dims &shape,
                     int64_t offset = 0) {
    return Region::ofElements(Space::Vmem, op.address + offset, op.alu.type, 1,
                              shape, op.strides);
  };
  auto reachesRest = [&](const VectorOp &a, const VectorOp &b) {
    return overlaps(regionOf(a, first),
                    regionOf(b, rest, first[dim] * b.strides[dim]));
  };
  for (const VectorOp &store : loop.body) {
    if (!store.accessesMemory() || store.opcode == Opcode::VectorLoad)
      continue;
    if (isPacked(store.alu.type))
      return false;
    Region written = regionOf(store, loop.shape);
    for (const VectorOp &other : loop.body)
      if (other.accessesMemory() &&
          overlaps(written, regionOf(other, loop.shape)) &&
          (isPacked(other.alu.type) ||
           other.strides[dim] != store.strides[dim] ||
           reachesRest(store, other) || reachesRest(other, store)))
        return false;
  }
  return true;
}

} // namespace

bool hasChecks(const VectorLoop &loop) {
  return std::ranges::count(loop.body, Opcode::VectorCheck, &VectorOp::opcode) >
         0;
}

double nanosecondsOf(const VectorLoop &loop) {
  double each = 0;
  for (const VectorOp &op : loop.body)
    each +=
        op.opcode == Opcode::VectorAlu && isSleefFunction(op.alu.op) ? 1 : 0.1;
  return each * real(loop.shape.product());
}

std::optional<FailedCheck> computeLoop(const VectorLoop &loop, std::byte *vmem,
                                       Workers &workers) {
  static thread_local BatchRunner runner;
  if (loop.shape.product() == 0)
    return std::nullopt;
  Batches batches(loop.shape);
  double nanoseconds = nanosecondsOf(loop);
  int best = -1;
  if (workers.wouldShare(nanoseconds) && !hasChecks(loop)) {
    // The outermost dimension that has enough batches keeps slabs contiguous.
    int64_t most = 1, enough = int64_t{4} * workers.threadCount();
    for (int dim = 0; dim < loop.shape.size() && most < enough; ++dim)
      if (batches.counts[dim] > most && hasIndependentSlabs(loop, batches, dim))
        most = batches.counts[best = dim];
  }
  if (best < 0)
    return runner.run(loop, batches, {}, vmem);
  workers.share(batches.counts[best], nanoseconds,
                [&](int64_t first, int64_t end) {
                  runner.run(loop, batches, {best, first, end}, vmem);
                });
  return std::nullopt;
}

} // namespace tpusim
