#pragma once

#include "sim/model/ici/Router.h"
#include "sim/model/memory/KnownHbm.h"
#include "sim/model/memory/MemoryPort.h"
#include "sim/model/timeline/Launch.h"
#include "tpusim/Error.h"

#include <deque>
#include <memory>
#include <unordered_map>

namespace tpusim {

/// One `ici.` instruction, with its registers read.
struct IciCommand {
  Opcode opcode = Opcode::IciCopy;
  int64_t semaphore = 0;
  int64_t count = 1; ///< For a wait.
  Coordinates offset{};
  Transfer transfer;
  std::optional<AluOp> combiner;
  Transfer onto; ///< Its source is the combiner's other operand.
  bool movesValues = false;
  /// For a timing-only run: whether it knows the addresses at both ends.
  Origin sourceAddress = known, destAddress = known;

  bool isWithHost() const {
    return transfer.source.space == Space::Host ||
           transfer.dest.space == Space::Host;
  }
};

/// A chip's remote DMA. It works through queues of commands while the cores do
/// other things. Each link takes packets from the oldest copy that waits for
/// it, and so does each direction of the link to the host.
class IciUnit : public sc_core::sc_module {
public:
  IciUnit(const sc_core::sc_module_name &name, const Target &target,
          Agenda &chipAgenda, MemoryPort::Socket &socket,
          std::function<void(const Error &)> onFault);

  /// Its router, and through that the other chips.
  struct Port : Router {
    Port(const Target &target, Agenda &agenda, IciUnit &unit)
        : Router("router", target, agenda), unit(unit) {}
    IciUnit &unit;
  } router;

  void start(const Launch &launch);
  /// Begins a collective at `cycle`, which holds back the commands after it.
  void begin(Cycle cycle);
  /// The command joins its queue at `cycle`, unless it is held back.
  void post(int64_t queue, const IciCommand &command, Cycle cycle);
  bool tryTake(int64_t semaphore, int64_t count);
  const sc_core::sc_event &signalled() const { return signalledEvent; }
  bool isIdle() const { return unfinished == 0; }
  /// Whether it also has no packet on its way, as `describe` requires.
  bool isAtRest() const {
    return isIdle() && agenda.empty() && !router.hasPackets();
  }
  void describe(Fingerprint &fingerprint) const;

private:
  SC_HAS_PROCESS(IciUnit);

  struct Message;
  struct Queued {
    IciCommand command;
    int64_t serial = 0;
  };

  void run();
  void at(Cycle cycle, std::function<void()> action);
  void advance(int64_t queue);
  void finishFirst(int64_t queue);
  void startCopy(int64_t queue, const Queued &copy);
  void feed(int link);
  void land(const Message &message, int64_t bytes, bool isLast);
  void feedHostLink(bool isToHost);
  void moveHostValues(const IciCommand &command);
  void raise(int64_t semaphore);

  const Target &target;
  Clock clock;
  MemoryPort memory;
  /// Null unless the launch is timing-only, and follows tensors.
  KnownHbm *knownHbm = nullptr;
  std::function<void(const Error &)> onFault;
  std::unordered_map<int64_t, std::deque<Queued>> queues;
  std::map<int64_t, int64_t> semaphores;
  /// The queues that wait, by semaphore.
  std::unordered_map<int64_t, std::vector<int64_t>> blocked;
  /// For copies within the chip, and then for each link: the copies that have
  /// packets left, by their age.
  struct Feed {
    std::map<int64_t, std::shared_ptr<Message>> copies;
    bool isDue = false;
  };
  std::array<Feed, 1 + linkCount> feeds;
  /// From the host, and to it.
  struct HostLink {
    std::deque<std::shared_ptr<Message>> copies;
    FineTime freeAt = 0;
  };
  std::array<HostLink, 2> hostLinks;
  /// The host's memory, as far as a run with values has used it.
  std::vector<std::byte> hostBytes;
  std::multimap<Cycle, std::function<void()>> agenda;
  int64_t serials = 0, unfinished = 0;
  Cycle heldUntil = 0;
  FineTime combinesUntil = 0;
  Alarm wake;
  sc_core::sc_event signalledEvent;
};

} // namespace tpusim
