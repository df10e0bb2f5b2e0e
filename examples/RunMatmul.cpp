/// Runs the compiled matmul.s through the C++ API, on matrices of ones.
///
///   tpuc examples/matmul.s -o matmul.tpux
///   build/examples/run_matmul matmul.tpux

#include "tpusim/Program.h"

#include <iostream>

int main(int argc, char **argv) {
  if (argc != 2) {
    std::cerr << "usage: run_matmul matmul.tpux\n";
    return 2;
  }
  try {
    auto program = tpusim::Program::load(argv[1]);
    constexpr uint16_t oneInBf16 = 0x3f80;
    tpusim::NamedTensors inputs;
    for (const auto &[name, type] : program.inputs())
      inputs.emplace(name,
                     tpusim::Tensor::copyOf(
                         type, std::vector(type.byteSize() / 2, oneInBf16)));

    tpusim::Result result = program.run(inputs);
    std::cout << "out0[0, 0] = " << result.outputs[0].values<float>()[0] << "\n"
              << result.counters.summary();
    return 0;
  } catch (const tpusim::Error &error) {
    std::cerr << error.what() << "\n";
    return static_cast<int>(error.kind());
  }
}
