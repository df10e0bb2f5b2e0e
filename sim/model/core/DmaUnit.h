#pragma once

#include "sim/model/core/CoreResources.h"
#include "sim/model/core/Semaphores.h"
#include "sim/model/memory/MemoryPort.h"

#include "tpusim/Error.h"

#include <deque>
#include <functional>
#include <map>

namespace tpusim {

struct DmaJob {
  Task task;
  Transfer transfer;
  bool movesValues = true;
  Semaphores::Signal *signal = nullptr;

  const TransferCost &cost() const { return task.work->transfer->second; }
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
  void describe(Fingerprint &fingerprint) const;

private:
  SC_HAS_PROCESS(DmaUnit);

  /// It paces one transfer's requests: no faster than its own rate, and with a
  /// bounded number unanswered. Each engine is a thread, since a memory may
  /// wait, and keeps all its state here so that it can be described.
  struct Engine {
    Engine(CoreResources &core, size_t number)
        : core(core), number(number), alarm(core.agenda) {}

    /// Waits until the request after `share` of the transfer may be sent.
    void awaitTurn(double share);
    void sent(Cycle answer);

    CoreResources &core;
    size_t number; ///< In the ledger.
    Alarm alarm;
    std::optional<DmaJob> job;
    Cycle takenAt = 0;
    int64_t requests = 0;
    std::deque<Cycle> answers;
    /// It is free at the one, and the last byte lands at the other or later.
    Cycle freeAt = 0, landsAt = 0;
  };

  void dispatch();
  void run(Engine &engine);
  void perform(Engine &engine, const DmaJob &job);
  void requestChunks(const DmaJob &job, Engine &engine);
  void transportRuns(const DmaJob &job, Engine &engine);
  /// The same for a packed type, whose runs may start and end inside a byte.
  void transportPackedRuns(const DmaJob &job, Engine &engine);
  void moveDirectly(const DmaJob &job);
  const std::byte *indicesOf(const DmaJob &job) const;
  void deliverSignals();
  void countInFlight(int change);

  CoreResources &core;
  MemoryPort &memory;
  Semaphores &semaphores;
  FaultHandler onFault;
  std::list<DmaJob> queue;
  std::deque<Engine> engines;
  struct Landing {
    Semaphores::Signal *signal;
    bool usesHbm;
  };
  std::multimap<Cycle, Landing> landings;
  int hbmTransfersInFlight = 0;
  Alarm wake, landed;
  sc_core::sc_event dequeuedEvent;
};

} // namespace tpusim
