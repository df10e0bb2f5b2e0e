#pragma once

#include "compiler/fusion/Group.h"

namespace tpuc {

/// The fusion groups of a program in the order in which they run, and the
/// tensors that they pass to each other. It foresees what `plan-memory` will
/// see once the groups are kernels, so that their blocks can leave room.
struct Temporaries {
  struct Kernel {
    kernel::GroupOp op;
    Group group;
    /// The number of its op in the program, with the bodies of loops in place.
    size_t position = 0;
    /// About how often it runs in one launch. That is 0 for work at load time,
    /// and for a constant that is only an initial value.
    double runs = 1;
    /// For each buffer of the group, the number of its temporary, or -1.
    Shape temporaryOfBuffer;
  };

  struct Temporary {
    int64_t elements = 0, bytes = 0;
    size_t first = 0, last = 0;
    /// The numbers of a kernel and of one of its buffers.
    SmallVector<std::pair<size_t, size_t>> uses;
    /// Whether only groups touch it, and each of them at a fixed address.
    bool isOnlyInGroups = true;
  };

  /// The groups that can be cut into blocks.
  std::vector<Kernel> kernels;
  /// The temporaries that nothing needs in HBM.
  std::vector<Temporary> temporaries;
  size_t positionCount = 0;

  /// Fails, with an error, if a group's members cannot share a kernel.
  static std::optional<Temporaries> of(func::FuncOp entry);
};

} // namespace tpuc
