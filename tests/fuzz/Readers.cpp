/// Feeds libFuzzer's inputs to the reader that `TPUSIM_READER` names. Anything
/// but a result or an `Error` is a finding. `run` also runs what it assembles.

#include "compiler/import/layers/LayerTable.h"
#include "compiler/import/reader/Diagnostics.h"
#include "compiler/import/reader/Reader.h"
#include "compiler/ir/Stablehlo.h"
#include "runtime/tensors/Numpy.h"
#include "runtime/tensors/Safetensors.h"
#include "sim/assembly/Assembler.h"
#include "sim/assembly/Disassembler.h"
#include "sim/program/ProgramFile.h"
#include "sim/target/TargetFile.h"
#include "tpusim/Program.h"

#include <spdlog/spdlog.h>

using namespace tpusim;

namespace {

void readModel(std::string_view text, std::string_view origin) {
  // Bytecode is MLIR's own to read.
  if (text.starts_with("ML\xefR") || text.starts_with("\xef\xbb\xbfML\xefR"))
    return;
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context
      .loadDialect<mlir::func::FuncDialect, tpuc::stablehlo::StablehloDialect,
                   tpuc::chlo::ChloDialect, tpuc::sdy::SdyDialect>();
  tpuc::Diagnostics diagnostics(context, origin, text);
  tpuc::readModule(context, text, origin);
}

void readTensorFile(const SharedBytes &file) {
  if (file.text().starts_with("PK"))
    parseNpz(file);
  else if (file.text().starts_with("\x93"))
    parseNpy(file);
  else
    parseSafetensors(file);
}

void run(std::string_view text) {
  constexpr int64_t mostBytes = 1 << 20;
  Program program = Program::assemble(text, defaultTargetName);
  if (program.hbmBytes() > mostBytes)
    return;
  static const std::vector<std::byte> ones(mostBytes, std::byte{1});
  NamedTensors inputs;
  for (const auto &[name, type] : program.inputs())
    if (type.byteSize() <= mostBytes)
      inputs.emplace(name,
                     Tensor(type, std::span(ones).first(type.byteSize())));
  program.run(inputs, {.maxCycles = 20'000});
}

void read(std::string_view reader, const SharedBytes &file) {
  static const Target target = loadTarget(defaultTargetName);
  if (reader == "tpux")
    disassemble(parseExecutable(file));
  else if (reader == "assembly")
    disassemble(assemble(file.text(), "fuzz.s", target));
  else if (reader == "run")
    run(file.text());
  else if (reader == "hlo")
    readModel(file.text(), "fuzz.hlo");
  else if (reader == "stablehlo")
    readModel(file.text(), "fuzz.mlir");
  else if (reader == "tensors")
    readTensorFile(file);
  else if (reader == "csv")
    stablehloOf(readLayerTable(file.text(), "fuzz.csv"), "fuzz.csv");
  else
    std::abort();
}

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const char *reader = std::getenv("TPUSIM_READER");
  spdlog::set_level(spdlog::level::off);
  auto bytes = std::as_bytes(std::span(data, size));
  try {
    read(reader ? reader : "",
         SharedBytes::adopt({bytes.begin(), bytes.end()}));
  } catch (const Error &) {
    return 0;
  }
  return 0;
}
