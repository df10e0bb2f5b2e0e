#pragma once

#include "sim/model/core/CoreResources.h"
#include "sim/model/core/Semaphores.h"
#include "sim/model/memory/MemoryPort.h"

#include "tpusim/Error.h"

#include <deque>
#include <functional>
#include <map>
#include <set>

namespace tpusim {

struct DmaJob {
  Task task;
  Transfer transfer;
  TransferCost cost;
  bool movesValues = true;
  Semaphores::Signal *signal = nullptr;
};

/// The DMA engines and their queue. A free engine takes the oldest transfer
/// that no compute instruction blocks. It is free again once it has sent its
/// last request, so transfers hide each other's latency. Those on one semaphore
/// take turns, since they are waited for in order.
class DmaUnit : public sc_core::sc_module {
public:
  /// Gets an error that an engine met, and the instruction that started it.
  using FaultHandler = std::function<void(const Error &, size_t)>;

  DmaUnit(const sc_core::sc_module_name &name, CoreResources &core,
          MemoryPort &memory, Semaphores &semaphores, FaultHandler onFault);

  bool full() const { return std::ssize(queue) >= core.target.dma.queueDepth; }
  const sc_core::sc_event &dequeued() const { return dequeuedEvent; }
  void push(DmaJob job);

private:
  SC_HAS_PROCESS(DmaUnit);

  class Requests;

  void runEngine(size_t engine);
  DmaJob takeJob(size_t engine);
  /// Returns the cycle at which the last byte has landed.
  Cycle perform(size_t engine, const DmaJob &job);
  void requestChunks(const DmaJob &job, Requests &requests);
  void transportRuns(const DmaJob &job, Requests &requests);
  /// The same for a packed type, whose runs may start and end inside a byte.
  void transportPackedRuns(const DmaJob &job, Requests &requests);
  void moveDirectly(const DmaJob &job);
  const std::byte *indicesOf(const DmaJob &job) const;
  void deliverSignals();
  void countInFlight(int change);

  CoreResources &core;
  MemoryPort &memory;
  Semaphores &semaphores;
  FaultHandler onFault;
  std::list<DmaJob> queue;
  std::set<int64_t> underWay; ///< The semaphores of the engines' transfers.
  struct Landing {
    Semaphores::Signal *signal;
    bool usesHbm;
  };
  std::multimap<Cycle, Landing> landings;
  int hbmTransfersInFlight = 0;
  sc_core::sc_event wake, dequeuedEvent, landed;
};

} // namespace tpusim
