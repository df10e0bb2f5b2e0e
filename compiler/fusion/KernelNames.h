#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// All that decides the name of one kernel.
struct Naming {
  /// Where a module has several kernels, the first in this order gets the
  /// module's plain name. Most constants are only initial values, and never get
  /// a kernel.
  enum class Precedence { Custom, Matrix, LookUp, Other, AtLoad, Constant };

  Precedence precedence;
  Location location;
  /// A custom kernel's own name.
  std::string given;
};

/// For each op that will become a kernel, in order.
std::vector<std::pair<Operation *, Naming>> namingsOf(func::FuncOp entry);

/// A unique name for each.
std::vector<std::string> chooseNames(ArrayRef<Naming> namings);

} // namespace tpuc
