// RUN: tpu-opt %s --deduplicate-kernels --split-input-file | FileCheck %s
// RUN: %leaves-alone --deduplicate-kernels

// Two kernels that differ only in their names and source locations become one.
// CHECK: kernel.func @first
// CHECK-NOT: kernel.func
// CHECK-LABEL: @main
// CHECK-NEXT: kernel.invoke @first
// CHECK-NEXT: kernel.invoke @first
kernel.func @first grid [4] blocks [] positions {
^bb0(%step: index):
  kernel.yield
} body {
^bb0(%step: index):
  %0 = arith.addi %step, %step : index loc("here")
  kernel.yield
}
kernel.func @second grid [4] blocks [] positions {
^bb0(%step: index):
  kernel.yield
} body {
^bb0(%step: index):
  %0 = arith.addi %step, %step : index loc("there")
  kernel.yield
}
func.func @main() {
  kernel.invoke @first()
  kernel.invoke @second()
  return
}

// -----

// Left alone: the second kernel differs from the first in its body, and the third in its grid.
kernel.func @first grid [4] blocks [] positions {
^bb0(%step: index):
  kernel.yield
} body {
^bb0(%step: index):
  %0 = arith.addi %step, %step : index
  kernel.yield
}
kernel.func @second grid [4] blocks [] positions {
^bb0(%step: index):
  kernel.yield
} body {
^bb0(%step: index):
  %0 = arith.muli %step, %step : index
  kernel.yield
}
kernel.func @third grid [8] blocks [] positions {
^bb0(%step: index):
  kernel.yield
} body {
^bb0(%step: index):
  %0 = arith.addi %step, %step : index
  kernel.yield
}
func.func @main() {
  kernel.invoke @first()
  kernel.invoke @second()
  kernel.invoke @third()
  return
}
