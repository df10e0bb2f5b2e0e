#pragma once

#include "sim/support/Files.h"

#include <toml++/toml.h>

#include <map>
#include <span>

namespace tpusim {

/// Refuses a file that is too large, before it is read.
SharedBytes readTomlText(const std::filesystem::path &path);

/// A TOML file that a user wrote. Its errors name the file and the line.
class TomlFile {
public:
  /// Refuses a file whose format is later than `newestFormat`. `what` names
  /// this kind of file in that error, as in "suites".
  TomlFile(std::string_view text, std::string origin, std::string_view what,
           int64_t newestFormat);

  std::string placeOf(const toml::node &node) const;
  void checkKeys(const toml::table &table,
                 std::span<const std::string_view> known) const;
  /// Reads the settings of a target in `table` and the tables nested in it,
  /// except the keys in `others`. Each must be known, in range, and given once.
  std::map<std::string, double>
  readSettings(const toml::table &table,
               std::span<const std::string_view> others = {}) const;

  std::string origin;
  toml::table root;
  /// A file without a `format` key has format 1, in every release.
  int64_t format = 1;
};

} // namespace tpusim
