#pragma once

#include "sim/support/Files.h"

#include <toml++/toml.h>

#include <map>
#include <span>

namespace tpusim {

/// Refuses a file that is too large, before it is read.
SharedBytes readTomlText(const std::filesystem::path &path);

/// A file that users write. Errors name its line.
class TomlFile {
public:
  /// Refuses a `format` key other than `format`; `what` is such files' name.
  TomlFile(std::string_view text, std::string origin, std::string_view what,
           int64_t format);

  std::string placeOf(const toml::node &node) const;
  void checkKeys(const toml::table &table,
                 std::span<const std::string_view> known) const;
  /// Reads the settings of a target in `table` and the tables nested in it, but
  /// for the keys `others`. Each must be known, in range, and have one value.
  std::map<std::string, double>
  readSettings(const toml::table &table,
               std::span<const std::string_view> others = {}) const;

  std::string origin;
  toml::table root;
};

} // namespace tpusim
