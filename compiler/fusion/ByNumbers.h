#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringMap.h"

namespace tpuc {

/// Remembers what has been computed for each list of numbers.
template <typename Result>
class ByNumbers {
public:
  /// The reference stays valid. `compute` must not use this table.
  const Result &get(llvm::ArrayRef<int64_t> numbers, auto &&compute) {
    auto [entry, isNew] = results.try_emplace(
        llvm::StringRef(reinterpret_cast<const char *>(numbers.data()),
                        numbers.size() * sizeof(int64_t)));
    if (isNew)
      entry->second = compute();
    return entry->second;
  }

  size_t size() const { return results.size(); }

private:
  llvm::StringMap<Result> results;
};

} // namespace tpuc
