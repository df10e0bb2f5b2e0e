#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace tpusim {

/// The keys that the cores of one chip have given to `check.once`.
class OnceLog {
public:
  /// Notes the key, and returns whether this instruction has not had it yet.
  /// `kernelRun` counts the kernels that the core has entered.
  bool isFirst(int64_t kernelRun, size_t instruction,
               std::vector<int64_t> key) {
    auto [entry, isNew] =
        lastRuns.try_emplace({instruction, std::move(key)}, kernelRun);
    return isNew || std::exchange(entry->second, kernelRun) != kernelRun;
  }

private:
  std::map<std::pair<size_t, std::vector<int64_t>>, int64_t> lastRuns;
};

} // namespace tpusim
