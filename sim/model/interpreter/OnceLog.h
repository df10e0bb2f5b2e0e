#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

namespace tpusim {

/// The keys that the cores of one chip have given to `check.once`. One core may
/// be many kernels ahead of another.
class OnceLog {
public:
  explicit OnceLog(int64_t cores = 1) : kernelsEntered(cores) {}

  void enterKernel(int64_t core) {
    ++kernelsEntered[core];
    keys.erase(keys.begin(),
               keys.lower_bound(std::ranges::min(kernelsEntered)));
  }

  /// Notes the key, and returns whether this instruction has not had it yet in
  /// the core's current kernel.
  bool isFirst(int64_t core, size_t instruction, std::vector<int64_t> key) {
    key.push_back(static_cast<int64_t>(instruction));
    return keys[kernelsEntered[core]].insert(std::move(key)).second;
  }

private:
  std::vector<int64_t> kernelsEntered;
  std::map<int64_t, std::set<std::vector<int64_t>>> keys;
};

} // namespace tpusim
