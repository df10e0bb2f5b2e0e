#pragma once

#include "sim/support/Files.h"

#include <functional>

namespace tpusim {

/// Throws to refuse a file. `start` is its first 64 KiB, or all of a shorter
/// one. A pipe's `size` is what has arrived so far.
using ReadCheck = std::function<void(std::string_view start, size_t size)>;

/// Reads a whole file, but lets `check` refuse it before the memory is spent.
SharedBytes readFile(const std::filesystem::path &path, const ReadCheck &check);

/// Refuses a file of more than `maxMib`. `what` is its kind, as in "a table".
SharedBytes readFile(const std::filesystem::path &path, size_t maxMib,
                     std::string_view what);

} // namespace tpusim
