#include "sim/exec/Backlog.h"

#include <utility>

namespace tpusim {

void Backlog::finishAll() {
  std::vector<Lane *> waiting;
  double nanoseconds = 0;
  for (Lane &lane : lanes) {
    if (!lane.instructions.empty())
      waiting.push_back(&lane);
    nanoseconds += std::exchange(lane.nanoseconds, 0);
  }
  workers.share(std::ssize(waiting), nanoseconds,
                [&](int64_t first, int64_t end) {
                  for (; first < end; ++first) {
                    for (const std::function<void()> &compute :
                         waiting[first]->instructions)
                      compute();
                    waiting[first]->instructions.clear();
                  }
                });
}

} // namespace tpusim
