#pragma once

#include "sim/program/Executable.h"

namespace tpusim {

/// The assembly of each kernel: what follows its label, and the functions that
/// it calls. Labels are relative, and the set-up of a call's addresses is left
/// out, so that a kernel's text stays the same when others change.
struct KernelCode {
  std::vector<std::string> listings;
  /// For each label, and a last for the code before any, its listing.
  std::vector<size_t> listingOfLabel;

  KernelCode() = default;
  explicit KernelCode(const Executable &executable);

  /// The other's labels follow ours.
  void append(const KernelCode &other);
  /// For each entry of `listingOfLabel`, the hash of its listing.
  std::vector<std::string> hashes() const;
};

/// 16 hexadecimal digits, the same on every host.
std::string hashOf(std::string_view text);

} // namespace tpusim
