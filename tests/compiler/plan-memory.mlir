// DEFINE: %{prepare} = --normalize --mark-weight-work --form-groups=fuse=false --name-kernels --choose-blocks --tile
// RUN: tpu-opt %s --split-input-file %{prepare} --plan-memory | tpu-opt --split-input-file | FileCheck %s
// RUN: tpu-opt %s --split-input-file %{prepare} --plan-memory --remarks-filter=placement 2>&1 >/dev/null \
// RUN:   | FileCheck %s --check-prefix=WHY

// Temporaries stay in VMEM, which is memory space 1, so there is no scratch buffer.
// CHECK: @kernel1 {{.*}}homes = array<i64: 1, 1>
// CHECK: tpu.declare "input" "x" "f32" [1024]
// CHECK-NEXT: tpu.declare "output" "out0" "f32" [1024]
// CHECK-NEXT: func.func @main() {
!t = tensor<1024xf32>
func.func @main(%x: !t {tpu.name = "x"}) -> !t {
  %0 = math.exp %x : !t
  %1 = math.exp %0 : !t
  %2 = math.exp %1 : !t
  return %2 : !t
}

// -----

// Without VMEM residency, three temporaries of 4 KiB need room for two in HBM.
// CHECK: tpu.declare "scratch" "scratch" "u8" [8192]
// CHECK-COUNT-4: kernel.invoke
// WHY: every temporary goes to HBM, and nothing is prefetched: VMEM residency is switched off
!t = tensor<1024xf32>
module attributes {kernel.schedule = #kernel.schedule<follows_xla = false, vmem_residency = false>} {
  func.func @main(%x: !t) -> !t {
    %0 = math.exp %x : !t
    %1 = math.exp %0 : !t
    %2 = math.exp %1 : !t
    %3 = math.exp %2 : !t
    return %3 : !t
  }
}

// -----

// A temporary that is larger than VMEM goes to HBM.
// CHECK: tpu.declare "scratch" "scratch" "u8" [4194304]
// WHY: 'exp': f32[1048576] (4 MiB) goes to HBM: {{.*}} no gap in VMEM that is large enough
!t = tensor<1048576xf32>
module attributes {kernel.machine = #kernel.machine<"vmem.mib = 2">} {
  func.func @main(%x: !t) -> !t {
    %0 = math.exp %x : !t
    %1 = math.tanh %0 : !t
    return %1 : !t
  }
}

// -----

// Work on a weight moves to the load entry, after which the weight itself is freed.
// CHECK: tpu.declare "constant" "w" "f32" [1024] {only_at_load}
// CHECK: tpu.declare "prepared"
// CHECK: func.func @main() {
// CHECK: kernel.invoke {{.*}}label = "addf"
// CHECK: func.func @load() {
// CHECK: kernel.invoke {{.*}}label = "load"
!t = tensor<1024xf32>
func.func @main(%w: !t {tpu.name = "w", tpu.weight}, %x: !t) -> !t {
  %0 = math.exp %w : !t
  %1 = arith.addf %0, %x : !t
  return %1 : !t
}

// -----

// Left alone: inputs and results stay in their own buffers in HBM, which is memory space 0, though
// VMEM has room for them. The pass rewrites every entry function, so this case has CHECK lines.
// CHECK: @kernel0 {{.*}}homes = array<i64: 0, 0>
// CHECK: func.func @main() {
// CHECK-NOT: tpu.dma
// CHECK: kernel.invoke @kernel0
// CHECK-NEXT: return
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = math.exp %x : tensor<8xf32>
  return %0 : tensor<8xf32>
}
