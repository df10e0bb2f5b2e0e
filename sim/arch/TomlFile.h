#pragma once

#include <toml++/toml.h>

#include <functional>
#include <span>

namespace tpusim {

/// A file that users write. Errors name its line.
class TomlFile {
public:
  /// Refuses a `format` key other than `format`; `what` is such files' name.
  TomlFile(std::string_view text, std::string origin, std::string_view what,
           int64_t format);

  std::string placeOf(const toml::node &node) const;
  void checkKeys(const toml::table &table,
                 std::span<const std::string_view> known) const;
  /// Visits the numbers in nested tables, each under its dotted key.
  void forEachNumber(
      const toml::node &node, const std::string &key,
      const std::function<void(const std::string &, std::optional<double>)>
          &visit) const;

  std::string origin;
  toml::table root;
};

} // namespace tpusim
