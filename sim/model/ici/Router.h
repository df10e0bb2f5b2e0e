#pragma once

#include "sim/model/timeline/Alarm.h"
#include "sim/model/timeline/Observer.h"

#include <functional>
#include <map>
#include <span>

namespace tpusim {

/// A chip's links. A packet takes the hops along x, then y, then z. Each link
/// serves packets in the order of their arrival, and passes the head of one on
/// before its tail has come.
class Router : public sc_core::sc_module {
public:
  struct Packet {
    Coordinates hops; ///< Those that are left.
    /// With none it is a signal, which has a lane of its own.
    int64_t bytes = 0;
    /// Called with the last router, when the tail is there.
    std::function<void(Router &)> land;
    Coordinates route = hops;
  };

  Router(const sc_core::sc_module_name &name, const Target &target,
         Agenda &agenda);

  /// `routerOf` gives a chip's router, or that of the chip which stands for it.
  /// Along each axis, that is a multiple of its period away, unless this is 0.
  void connect(const Topology &topology, int64_t chip,
               const std::function<Router &(int64_t)> &routerOf,
               const Coordinates &periods = {});

  /// The hops that lead so far on from this chip. Beyond the end of a line,
  /// counting goes on at its other end, which is the whole way back.
  Coordinates routeOf(const Coordinates &offset) const;
  /// The link that a route starts on, or -1.
  static int firstLinkOf(const Coordinates &hops);
  FineTime freeAt(int link) const { return links[link].freeAt; }

  /// The packet is at this router from `cycle` on, which has not passed.
  void send(Packet packet, Cycle cycle);

  bool hasPackets() const { return !arrivals.empty(); }
  /// It must have no packets.
  void describe(Fingerprint &fingerprint) const;

  LinkBytes sentBytes{};
  std::span<Observer *const> observers;

private:
  SC_HAS_PROCESS(Router);

  struct Link {
    Router *neighbour = nullptr;
    FineTime freeAt = 0;
  };

  bool takesBandwidth(const Packet &packet, int axis) const;
  double hopsPerLink(const Packet &packet, int axis) const;
  void receive(Packet packet, int link, Cycle head, Cycle tail);
  void handleArrivals();

  const Target &target;
  Clock clock;
  Topology topology;
  Coordinates place{}, periods{};
  std::array<Link, linkCount> links;
  /// By cycle and link, so that ties fall alike on every chip.
  std::multimap<std::pair<Cycle, int>, Packet> arrivals;
  Alarm arrived;
};

} // namespace tpusim
