#include "sim/exec/PackedLanes.h"

#include "sim/exec/Arithmetic.h"
#include "sim/support/PackedElements.h"

namespace tpusim {

template <typename Stored>
static void access(const VectorOp &op, RegisterOf<Stored> *lanes,
                   LanePlane plane, int64_t first) {
  using T = RegisterOf<Stored>;
  auto forEachLane = [&](auto visit) {
    for (int64_t row = 0; row < plane.rows; ++row)
      for (int64_t column = 0; column < plane.columns; ++column)
        visit(lanes[row * plane.columns + column],
              first + row * plane.rowStride + column * plane.columnStride);
  };
  auto read = [&](int64_t index) {
    return widen(std::bit_cast<Stored>(readPacked(plane.start, index)));
  };
  auto write = [&](int64_t index, T value) {
    writePacked(plane.start, index, static_cast<std::byte>(value));
  };
  if (op.opcode == Opcode::VectorLoad)
    return forEachLane([&](T &lane, int64_t index) { lane = read(index); });
  if (op.opcode == Opcode::VectorStore)
    return forEachLane([&](T lane, int64_t index) { write(index, lane); });
  visitCombiner<T>(op.alu.op, [&](auto combine) {
    forEachLane([&](T lane, int64_t index) {
      write(index, combine(read(index), lane));
    });
  });
}

void accessPackedLanes(const VectorOp &op, std::byte *lanes,
                       const LanePlane &plane, int64_t first) {
  visitStorage(op.alu.type, [&]<typename Stored>(Stored) {
    if constexpr (IsNibble<Stored>)
      access<Stored>(op, reinterpret_cast<RegisterOf<Stored> *>(lanes), plane,
                     first);
  });
}

} // namespace tpusim
