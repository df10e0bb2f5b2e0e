#pragma once

#include "sim/exec/Backlog.h"
#include "sim/exec/MatrixExecutor.h"
#include "sim/exec/VectorExecutor.h"

namespace tpusim {

/// Computes the values of one core's matrix and vector instructions, at the
/// latest when `finish` is called. Footprints must lie within VMEM.
class CoreValues {
public:
  CoreValues(std::shared_ptr<Backlog> shared, int64_t mxuCount, std::byte *vmem)
      : backlog(std::move(shared)), lane(backlog->addLane()), arrays(mxuCount),
        vmem(vmem) {}
  CoreValues(const CoreValues &) = delete;
  ~CoreValues() { lane.instructions.clear(); }

  void load(int64_t mxu, const WeightLoad &load) {
    backlog->add(lane, MatrixExecutor::nanosecondsOf(load),
                 [=, this] { arrays[mxu].load(load, vmem, backlog->workers); });
  }
  void multiply(int64_t mxu, const Matmul &matmul) {
    backlog->add(lane, MatrixExecutor::nanosecondsOf(matmul), [=, this] {
      arrays[mxu].multiply(matmul, vmem, backlog->workers);
    });
  }
  std::optional<FailedCheck> run(const VectorLoop &loop) {
    if (hasChecks(loop)) {
      finish();
      return computeLoop(loop, vmem, backlog->workers);
    }
    backlog->add(lane, nanosecondsOf(loop),
                 [loop, this] { computeLoop(loop, vmem, backlog->workers); });
    return std::nullopt;
  }

  void finish() { backlog->finish(lane); }
  Workers &workers() { return backlog->workers; }

private:
  std::shared_ptr<Backlog> backlog;
  Backlog::Lane &lane;
  std::vector<MatrixExecutor> arrays;
  std::byte *vmem;
};

} // namespace tpusim
