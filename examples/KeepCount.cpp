/// Launches a program three times on a counter that stays in the device's HBM.

#include "tpusim/Device.h"

#include <iostream>

static constexpr std::string_view addOne = R"(
  .input count i32[1]
  .output next i32[1] overwrites count
  s.buffer r0, next
  s.load.i32 r1, hbm[r0]
  s.add r1, r1, 1
  s.store.i32 hbm[r0], r1
  halt
)";

int main() {
  using namespace tpusim;
  try {
    Program program = Program::assemble(addOne, "tpu-v6e");
    Device device("tpu-v6e");
    DeviceBuffer count = device.put(
        Tensor::copyOf({ElementType::I32, {1}}, std::vector<int32_t>{39}));

    Profile profile(device);
    for (int launch = 0; launch < 3; ++launch)
      count = device.run(program, {{"count", count}}).outputs[0];
    std::cout << "count = " << count.get().values<int32_t>()[0] << " after "
              << profile.finish().cycles << " cycles\n";
    return 0;
  } catch (const Error &error) {
    std::cerr << error.what() << "\n";
    return static_cast<int>(error.kind());
  }
}
