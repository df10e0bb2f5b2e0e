#include "compiler/driver/Compiler.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--supported-ops") {
    llvm::outs() << tpuc::describeSupportedOps();
    return 0;
  }
  mlir::DialectRegistry registry;
  tpuc::registerDialects(registry);
  // Like tpuc, load them all, since a pass may create ops that its input lacks.
  registry.addExtension(
      +[](mlir::MLIRContext *context, mlir::BuiltinDialect *) {
        context->loadAllAvailableDialects();
      });
  tpuc::registerPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(
      argc, argv, "Runs tpuc's passes and pipelines\n", registry));
}
