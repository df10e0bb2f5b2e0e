#pragma once

#include "sim/program/Executable.h"
#include "sim/program/Interface.h"

namespace tpusim {

/// The format of .tpux files and of assembly text.
constexpr int programFormat = 1;

/// Throws unless this build reads programs of `format`.
void checkProgramFormat(int64_t format);

/// The bytes of a program file that come before its constants.
std::vector<std::byte> headerOf(const Executable &executable,
                                const Interface &interface = {});
void saveExecutable(const Executable &executable,
                    const std::filesystem::path &path,
                    const Interface &interface = {});

/// `headerBytesOf` needs this many of a file's first bytes to size its header.
constexpr size_t headerPrefixBytes = 16;
int64_t headerBytesOf(std::span<const std::byte> start);

/// The result is verified. Its constants point into `file`. If
/// `interface` is not null, the file's interface is stored there.
Executable parseExecutable(const SharedBytes &file,
                           Interface *interface = nullptr);
Executable loadExecutable(const std::filesystem::path &path,
                          Interface *interface = nullptr);

} // namespace tpusim
