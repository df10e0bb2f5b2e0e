#pragma once

#include "compiler/ir/Machine.h"
#include "sim/isa/Operations.h"

namespace tpuc {

/// What is settled about a program's storages before they are allocated: their
/// tiles, and what a dump says of their memories.
class StoredLayouts {
public:
  /// Each `add` reads the layouts that one part of the program asks for.
  void addSignature(func::FuncOp entry);
  void addFence(kernel::FenceOp fence);
  /// The operands of a custom kernel are row-major, whatever that pads.
  void addCustomCall(kernel::CallOp call);
  /// Takes the result of a copy to the host.
  void addOffloaded(Value storage) { asked[storage] = {.space = Space::Host}; }

  /// A storage that nothing has asked for has the tiles of its own shape, if
  /// the program has tiles at all. If those would more than double it, XLA
  /// would have chosen another order than we have, so it counts as dense.
  tpusim::Tiles tilesOf(Value storage) const;
  /// With the padding of its tiles.
  int64_t bytesOf(Value storage) const;
  std::optional<Space> spaceOf(Value storage) const;
  /// Whether DMA makes the storage's values while kernels run.
  bool isCopiedInBackground(Value storage) const {
    return asked.lookup(storage).inBackground;
  }

private:
  struct Asked {
    tpusim::Tiles tiles;
    std::optional<Space> space;
    bool inBackground = false;
  };

  void add(Value tensor, kernel::LayoutAttr layout, Type stored = {});

  DenseMap<Value, Asked> asked;
};

/// The four numbers, as the attributes of kernels and transfers have them.
/// There are none for a dense tensor.
Shape numbersOf(const tpusim::Tiles &tiles);

} // namespace tpuc
