#pragma once

#include "sim/model/core/CoreResources.h"
#include "sim/model/memory/Hbm.h"
#include "sim/model/timeline/Launch.h"
#include "tpusim/Tensor.h"

namespace tpusim {

/// The places of a program's buffers in HBM, and the host memory behind them.
/// Inputs and constants are mapped where they are, and copied only if an output
/// overwrites them.
class DeviceMemory {
public:
  /// `inputs` come from `matchTensors`. Checks the total against the
  /// capacity. Without `computeValues` it allocates nothing. Without `chip` it
  /// stands for several, and has no part of what they share out.
  DeviceMemory(const Executable &executable, const Target &target,
               const NamedTensors &inputs, bool computeValues,
               std::optional<int64_t> chip);

  std::vector<Binding> bindings(bool atLoad) const;
  /// Of a run, once the load entry is over.
  int64_t peakBytes() const { return usedBytes; }

  void mapInto(Hbm &hbm) const;
  std::vector<Tensor> outputs() const;
  /// The inputs and constants that have values.
  NamedTensors givenTensors() const;

private:
  const Executable &executable;
  std::vector<Binding> places;
  std::vector<std::optional<Tensor>> contents;
  int64_t usedBytes;
};

/// Lets a run, or the load entry, write the buffers that are its to write.
void markWritable(const Executable &executable, bool atLoad,
                  std::span<Binding> bindings);

/// What a run holds, once the load entry is over.
int64_t hbmBytesOf(const Executable &executable);

/// Whether every input and weight has values.
bool hasAllValues(const Executable &executable, const NamedTensors &inputs);

/// Throws if a chip's HBM is smaller than the `bytes` that the program needs.
void checkCapacity(const Executable &executable, const Target &target,
                   int64_t bytes);

} // namespace tpusim
