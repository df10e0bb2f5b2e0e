#pragma once

#include "compiler/builders/Scalars.h"
#include "compiler/ir/Tpu.h"

namespace tpuc {

/// Waits until every core has come here. With one core, builds nothing.
inline void awaitOtherCores(const Scalars &s, const Target &target) {
  if (target.cores == 1)
    return;
  Value others = s.index(target.cores - 1);
  Value semaphore = s.index(barrierSemaphore(target));
  s.repeat(others, target.cores - 1, 1, [&](Value other) {
    tpu::SignalOp::create(s.builder, s.location, semaphore, s.index(1),
                          s.add(other, 1));
  });
  tpu::WaitOp::create(s.builder, s.location, semaphore, others);
}

} // namespace tpuc
