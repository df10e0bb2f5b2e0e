#pragma once

#include "sim/model/interpreter/OnChipMemory.h"
#include "sim/model/interpreter/Registers.h"
#include "sim/model/memory/KnownHbm.h"
#include "sim/model/timeline/Launch.h"

namespace tpusim {

/// What one core knows of its memories in a timing-only run.
///
/// It always keeps SMEM up to date. If the run follows tensors, it also tracks
/// the origin of each byte of VMEM and HBM, and has an instruction computed
/// whenever all that the instruction reads is known. So the offsets that a
/// graph derives from given group sizes are known, while the products that
/// they steer are never computed.
///
/// Origins are kept by the byte, so whatever writes a packed type counts as
/// `skipped`.
///
/// Each instruction takes effect here when it is issued. For a transfer that is
/// earlier than on the chip, but a program without races cannot tell.
class KnownValues {
public:
  KnownValues(const Launch &launch, const Target &target,
              const OnChipMemory &memory, const Registers &registers);

  /// Renews the amount of work that one kernel may spend on known values.
  void enterKernel() { elementsLeft = launch.elementsPerKernel; }

  /// Executes an `s.load`. It makes the instruction's assumption if the value
  /// is lacking, and `note` then says what was assumed.
  ScalarValue load(const Instruction &instruction, std::string_view note);
  void store(ElementType type, Space space, ScalarValue address,
             ScalarValue value);
  /// Executes a `dma.` instruction, whose footprint has been checked.
  void transfer(const Instruction &instruction, const Transfer &transfer,
                const Footprint &footprint);

  /// Allows for an `ici.copy` whose destination is unknown. The other chips run
  /// the same code, so a copy like it will land somewhere in this chip's HBM. A
  /// sampled launch takes it to land where this chip's copy does.
  void sendToUnknownAddress(Origin destAddress, Origin sourceAddress,
                            const Footprint &footprint);

  /// These record the origin of the results, and return whether the caller must
  /// compute them.
  bool follow(int64_t mxu, const WeightLoad &load);
  bool follow(int64_t mxu, const Matmul &matmul);
  /// `body` holds the instructions that `loop` was read from. The loop loses
  /// its checks, since some of its registers may hold arbitrary values.
  bool follow(VectorLoop &loop, std::span<const Instruction> body);

private:
  OriginMap &originsAt(Space space, int64_t address);
  Origin originOf(const Region &region);
  void read(Space space, int64_t address, std::span<std::byte> values) const;
  void write(Space space, int64_t address, std::span<const std::byte> values);
  void copyKnownRuns(const Transfer &transfer, const Footprint &footprint);
  /// The origin of each op's result, or of what it stores.
  std::vector<Origin> traceLoop(const VectorLoop &loop,
                                std::span<const Instruction> body);
  /// Turns `known` into `skipped` if the kernel cannot afford so many more
  /// elements, and otherwise charges it for them.
  Origin spend(Origin origin, int64_t elements);

  const Launch &launch;
  const Target &target;
  const OnChipMemory &memory;
  const Registers &registers;
  KnownHbm &hbm;
  OriginMap vmem, smem{known};
  /// The origin of the tile that each MXU holds.
  std::vector<Origin> tiles;
  int64_t elementsLeft;
};

} // namespace tpusim
