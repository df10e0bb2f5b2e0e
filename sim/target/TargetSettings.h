#pragma once

#include "sim/target/Target.h"

#include <span>
#include <string>
#include <string_view>
#include <variant>

namespace tpusim {

/// One key of a target file.
struct Setting {
  enum Scope {
    Timing, ///< May change after compilation.
    Code,   ///< Compiled code depends on it.
  };
  using Member = std::variant<int64_t *, double *>;

  std::string_view key;
  Member (*member)(Target &);
  double least;
  double most;
  Scope scope;
  std::string_view meaning;

  double get(const Target &target) const;
  /// Throws if the value is out of range, or a fraction where a count belongs.
  void set(Target &target, double value) const;
};

std::span<const Setting> settings();

/// Throws if there is no such setting, suggesting the nearest key or one of
/// `others`.
const Setting &findSetting(std::string_view key,
                           std::span<const std::string_view> others = {});

/// A `KEY=VALUE`, as `--set` takes it.
struct Assignment {
  const Setting *setting;
  double value;

  static Assignment parse(std::string_view text);
};

/// Applies a `KEY=VALUE` from the command line. With `compiled`, refuses to
/// change what the code depends on.
void applyOverride(Target &target, std::string_view assignment, bool compiled);

/// Applies each assignment, and refuses two different values for one key.
void applyOverrides(Target &target, std::span<const std::string> assignments,
                    bool compiled);

} // namespace tpusim
