#include "sim/isa/Isa.h"

#include <algorithm>

namespace tpusim {
namespace {

constexpr std::string_view landingNames[] = {"replace", "add", "mul", "min",
                                             "max",     "and", "or",  "xor"};
constexpr auto combinerNames = std::span(landingNames).subspan(1);
constexpr std::string_view switchNames[] = {"off", "on"};
constexpr std::string_view registerTypeNames[] = {"i32", "u32", "i64", "u64",
                                                  "f32"};

void appendAluRows(std::vector<InstructionInfo> &rows, bool vector) {
  constexpr std::string_view operandNames[] = {"a", "b", "c"};
  for (const AluOpInfo &alu : aluOps()) {
    std::vector<Field> fields = {
        {"dest", vector ? FieldKind::VectorDest : FieldKind::ScalarDest}};
    for (int i = 0; i < alu.arity; ++i)
      fields.push_back(
          {operandNames[i], vector ? FieldKind::Lanes : FieldKind::Value});
    if (alu.op == AluOp::Cvt)
      fields.push_back(
          {"from", FieldKind::Choice, Field::Keyword, registerTypeNames});
    rows.push_back({vector ? Opcode::VectorAlu : Opcode::ScalarAlu,
                    (vector ? "v." : "s.") + std::string(alu.name), alu.types,
                    fields, alu.meaning, alu.op});
  }
}

std::vector<InstructionInfo> buildTable() {
  using enum FieldKind;
  constexpr auto keyword = Field::Keyword;
  constexpr auto optional = Field::Optional;
  const std::vector<Field> branch = {
      {"a", Value}, {"b", Value}, {"target", Label}};
  const Field part = {"part", Choice, optional, partNames};
  const Field queue = {"queue", Value, optional}, x = {"x", Value, optional},
              y = {"y", Value, optional}, z = {"z", Value, optional};
  auto dma = [](std::initializer_list<Field> more) {
    std::vector<Field> fields = {{"dest", Address},
                                 {"source", Address},
                                 {"shape", List, keyword},
                                 {"dest_strides", List, optional},
                                 {"source_strides", List, optional},
                                 {"sem", Value, keyword}};
    fields.insert(fields.end(), more);
    return fields;
  };

  // clang-format off
  std::vector<InstructionInfo> rows = {
    {Opcode::Halt, "halt", 0, {{"again", Value, optional}},
     "Ends the program once the MXUs and the vector unit are idle. Every transfer must have been waited for. With `again`, the host then waits for all cores and launches the program anew at the next instruction; registers and memories keep their contents."},
    {Opcode::Jump, "jump", 0, {{"target", Label}}, "Continues at `target`."},
    {Opcode::BranchEq, "beq", 0, branch, "Jumps if a == b."},
    {Opcode::BranchNe, "bne", 0, branch, "Jumps if a != b."},
    {Opcode::BranchLt, "blt", 0, branch, "Jumps if a < b, as signed 64-bit integers."},
    {Opcode::BranchGe, "bge", 0, branch, "Jumps if a >= b, as signed 64-bit integers."},
    {Opcode::Call, "call", 0, {{"target", Label}},
     "Pushes the return address and jumps. The stack holds 64 addresses. No register is saved."},
    {Opcode::Return, "ret", 0, {}, "Returns from a call."},
    {Opcode::Kernel, "kernel", 0, {{"name", Kernel}},
     "Counts the following cycles for the kernel `name`. Takes no time."},
    {Opcode::Check, "check", 0, {{"value", Value}, {"limit", Value}, {"show", List, optional}},
     "Faults unless `value` is from 0 to `limit` - 1. The message is the instruction's note, with `show` in place of its last `{}`s. Takes no time, and passes if a timing-only run lacks the values."},
    {Opcode::CheckOnce, "check.once", 0, {{"key", List}, {"show", List, optional}},
     "Faults if a core of the chip has given this instruction the same `key` since the last `kernel`. Otherwise it is like `check`."},
    {Opcode::Drain, "drain", 0, {}, "Waits until the MXUs and the vector unit are idle."},

    {Opcode::ScalarLoad, "s.load", types::all, {{"dest", ScalarDest}, {"address", Address}, {"assume", List, optional}},
     "Loads one element from HBM, VMEM or SMEM. From VMEM, it first waits for the MXUs and the vector unit. With `assume=[total, part, parts]`, a timing-only run that cannot know the element cuts `total` into `parts`, and takes the one numbered `part` instead. The instruction's note names what is assumed."},
    {Opcode::ScalarStore, "s.store", types::all, {{"address", Address}, {"value", Value}},
     "Stores one element, likewise."},
    {Opcode::BufferAddress, "s.buffer", 0, {{"dest", ScalarDest}, {"name", Buffer}},
     "Gives the HBM address that the launch bound to a buffer."},
    {Opcode::Identify, "s.id", 0, {{"dest", ScalarDest}, {"of", Choice, Field::Positional, identityNames}, {"mod", Value, optional}},
     "Gives the number of this core or chip, or the chip's place along an axis; with `mod`, its remainder."},

    {Opcode::LoadWeights, "mxu.load", types::matrix,
     {{"unit", Value}, {"source", Address}, {"k", Value, keyword}, {"n", Value, keyword},
      {"stride", Value, keyword}, {"transposed", Value, optional}, part},
     "Loads a k x n tile of weights from VMEM while the previous tile works. `stride` is the distance between its k rows or, if `transposed`, between its n columns. A tile of 4-bit weights may be twice as deep as the array."},
    {Opcode::Matmul, "mxu.matmul", types::matrix,
     {{"unit", Value}, {"dest", Address}, {"source", Address}, {"rows", List, keyword},
      {"dest_strides", List, keyword}, {"source_strides", List, keyword},
      {"accumulate", Value, optional}, part},
     "Streams rows of k elements through the tile last loaded, and writes rows of n results (f32, or i32 for integers), or adds them if `accumulate`. `rows` has up to three nested counts. Products are summed from k = 0 upward."},

    {Opcode::VectorLoop, "v.loop", 0, {{"shape", List}},
     "Runs the instructions up to `v.end` once for each element of `shape`. The last two dimensions lie on sublanes and lanes, with tails masked; the others run in order."},
    {Opcode::VectorEnd, "v.end", 0, {}, "Ends the body of a loop."},
    {Opcode::VectorLoad, "v.load", types::all,
     {{"dest", VectorDest}, {"address", Address}, {"strides", List, keyword}},
     "Loads from VMEM, with one stride for each dimension of the loop. A stride of 0 broadcasts."},
    {Opcode::VectorStore, "v.store", types::all,
     {{"address", Address}, {"value", Lanes}, {"strides", List, keyword}, {"flush", Choice, optional, switchNames}},
     "Stores to VMEM, narrowing as `cvt` does, except that bf16 keeps its subnormals and f8E5M2 the payload of a NaN, unless `flush` is on."},
    {Opcode::VectorReduce, "v.reduce", types::all,
     {{"address", Address}, {"value", Lanes}, {"strides", List, keyword}, {"op", Choice, keyword, combinerNames}},
     "Combines `value` into what VMEM holds, so that dimensions with a stride of 0 are reduced."},
    {Opcode::VectorIota, "v.iota", 0, {{"dest", VectorDest}, {"dim", Value}},
     "Gives each element its 32-bit index along dimension `dim` of the loop."},
    {Opcode::VectorCheck, "v.check", 0, {{"value", Lanes}, {"limit", Value}},
     "Like `check`, for each 64-bit element of `value`. The first that fails takes the place of the note's last `{}`. Takes no time, and passes in a timing-only run."},

    {Opcode::DmaCopy, "dma.copy", types::all,
     dma({{"pad_low", List, optional}, {"pad_high", List, optional}, {"fill", Value, optional},
          {"counts_bytes", Value, optional}, {"tiles", List, optional}, {"background", Value, optional}}),
     "Starts to copy `shape` elements. When done, it adds 1 to `sem` or, with `counts_bytes`, their size. With `background`, other requests to HBM go ahead of its own. Strides left out are dense. The first `pad_low` and last `pad_high` indices of each dimension get `fill`; `source` is the first element that is read. With `tiles=[rows, row_bytes, tile_rows, tile_bytes]`, the tensor in HBM consists of planes of that size, which are padded to whole tiles. Addresses leave the padding out, but a transfer of whole rows or planes moves it too."},
    {Opcode::DmaGather, "dma.gather", types::all,
     dma({{"index", Address, keyword}, {"limit", Value, keyword}, {"fill", Value, optional}}),
     "Like `dma.copy`, but slice i of the first dimension comes from slice index[i] of the source. Indices are i64, on chip. One outside 0 to `limit` - 1 gives `fill`."},
    {Opcode::DmaScatter, "dma.scatter", types::all,
     dma({{"index", Address, keyword}, {"limit", Value, keyword}}),
     "Like `dma.copy`, but slice i goes to slice index[i] of the destination, in order. An index outside 0 to `limit` - 1 drops its slice."},
    {Opcode::SemaphoreWait, "sem.wait", 0, {{"sem", Value}, {"count", Value}},
     "Waits until the semaphore has reached `count`, and subtracts it. Transfers on one semaphore signal in the order of their start."},
    {Opcode::SemaphoreSignal, "sem.signal", 0, {{"sem", Value}, {"count", Value}, {"core", Value, optional}},
     "Adds `count` to the semaphore, after the transfers already started on it. `core` counts on from this one, and wraps; a signal to another core takes as long as a DMA start-up."},
    {Opcode::SemaphoreIdle, "sem.idle", 0, {{"first", Value}, {"count", Value}},
     "Faults if one of `count` semaphores from `first` on has a transfer or a signal that no wait has consumed. Takes no time."},
    {Opcode::SemaphoreRead, "sem.read", 0, {{"dest", ScalarDest}, {"sem", Value}},
     "Gives the most that a `sem.wait` could take now without waiting."},

    {Opcode::IciCopy, "ici.copy", types::all,
     dma({queue, x, y, z, {"op", Choice, optional, landingNames},
          {"onto", Value, optional}, {"onto_strides", List, optional}}),
     "Queues a copy from this chip's HBM to that of the chip `x`, `y` and `z` hops away, and adds 1 to `sem` there when it has landed. With `op`, it lands combined with what is there, or `onto` bytes further on. The queue goes on once the source has been read. With one end in `host`, the copy goes between this chip and its host instead, and the queue goes on once it has landed."},
    {Opcode::IciSignal, "ici.signal", 0, {{"sem", Value}, queue, x, y, z},
     "Queues a signal, which adds 1 to `sem` on that chip. It may overtake copies that are on their way."},
    {Opcode::IciWait, "ici.wait", 0, {{"sem", Value}, {"count", Value}, queue},
     "Waits until the semaphore has reached `count`, and subtracts it. With a `queue` other than 0, that queue waits, and not the program."},
    {Opcode::IciBegin, "ici.begin", 0, {},
     "Begins a collective. Later commands join their queues once `ici.startup_ns` have passed. The program does not wait."},
  };
  // clang-format on
  appendAluRows(rows, /*vector=*/false);
  appendAluRows(rows, /*vector=*/true);
  return rows;
}

} // namespace

bool InstructionInfo::isVectorBody() const {
  return opcode == Opcode::VectorAlu ||
         (opcode >= Opcode::VectorLoad && opcode <= Opcode::VectorCheck);
}

std::span<const InstructionInfo> instructionTable() {
  static const std::vector<InstructionInfo> table = buildTable();
  return table;
}

const InstructionInfo *findInstruction(int64_t code) {
  auto table = instructionTable();
  auto row = std::ranges::lower_bound(table, code, {}, &InstructionInfo::code);
  return row != table.end() && row->code() == code ? &*row : nullptr;
}

const InstructionInfo *findInstruction(std::string_view mnemonic) {
  auto table = instructionTable();
  auto row = std::ranges::find(table, mnemonic, &InstructionInfo::mnemonic);
  return row != table.end() ? &*row : nullptr;
}

const InstructionInfo &infoOf(Opcode opcode, AluOp alu) {
  return *findInstruction(static_cast<int>(opcode) + static_cast<int>(alu));
}

} // namespace tpusim
