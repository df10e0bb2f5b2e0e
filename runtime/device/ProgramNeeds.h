#pragma once

/// What a program needs from the chip that runs it.

#include "sim/model/timeline/Launch.h"

namespace tpusim {

/// What a launch holds in each chip's HBM, once the load entry is over.
int64_t hbmBytesOf(const Executable &executable);

/// Throws `OutOfMemory` if the program would not fit even into an empty HBM.
void checkCapacity(const Executable &executable, const Target &target);

/// Throws unless `target` has the program's value for each setting that
/// compiled code depends on.
void checkCodeSettings(const Executable &executable, const Target &target);

/// Lets a launch, or the load entry, write the buffers that are its to write.
void markWritable(const Executable &executable, bool atLoad,
                  std::span<Binding> bindings);

/// The numbers of the inputs and constants whose addresses the load entry can
/// take. What it prepares depends on nothing else.
std::vector<size_t> buffersReadAtLoad(const Executable &executable);

} // namespace tpusim
