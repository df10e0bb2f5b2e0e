#pragma once

#include "sim/program/Executable.h"
#include "sim/program/Interface.h"

namespace tpusim {

/// The format of .tpux files and of assembly text.
constexpr int programFormat = 1;

/// Throws unless this build reads programs of `format`.
void checkProgramFormat(int64_t format);

/// The file up to its constants.
std::vector<std::byte> headerOf(const Executable &executable,
                                const Interface &interface = {});
void saveExecutable(const Executable &executable,
                    const std::filesystem::path &path,
                    const Interface &interface = {});

/// The length of a file's header, from so many of its first bytes.
constexpr size_t headerPrefixBytes = 16;
int64_t headerBytesOf(std::span<const std::byte> start);

/// The result is verified. Its constants point into `file`. If
/// `interface` is not null, it gets the file's.
Executable parseExecutable(const SharedBytes &file,
                           Interface *interface = nullptr);
Executable loadExecutable(const std::filesystem::path &path,
                          Interface *interface = nullptr);

} // namespace tpusim
