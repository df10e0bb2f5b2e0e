// RUN: tpu-opt %s --expand-collectives | FileCheck %s --check-prefix=METHOD
// RUN: tpu-opt %s --expand-collectives --stablehlo-to-linalg --split-collectives --normalize --isolate-contractions \
// RUN:   --assign-layouts --form-groups --name-kernels --choose-blocks --tile --overlap-collectives > %t
// RUN: FileCheck %s --check-prefix=ORDER < %t
// RUN: tpu-opt %t --plan-memory --lower-collectives | FileCheck %s --check-prefix=CODE

// A large sum goes around rings. For a small one, each chip adds up what all send.
// METHOD: kernel.collective "all_reduce" {{.*}}<all_reduce, {{.*}} in_rings = true, element = f32, combiner = "add">
// METHOD: kernel.collective "cross-replica-sum" {{.*}}<all_gather, {{.*}} in_rings = false
// METHOD: stablehlo.reduce

// The product needs neither, so it runs while they do.
// ORDER: kernel.name = "all_reduce/start"
// ORDER: kernel.name = "dot_general"
// ORDER: kernel.name = "all_reduce"

// CODE: tpu.ici_copy {{.*}}combiner = "add"
module attributes {tpu.topology = "2x2:mesh"} {
  func.func @main(%x: tensor<1024x1024xf32>, %y: tensor<4xf32>)
      -> (tensor<1024x1024xf32>, tensor<4xf32>, tensor<1024x1024xf32>) {
    %0 = "stablehlo.all_reduce"(%x) <{replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) : (tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
    %1 = "stablehlo.cross-replica-sum"(%y) <{replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}> : (tensor<4xf32>) -> tensor<4xf32>
    %2 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (tensor<1024x1024xf32>, tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
    return %0, %1, %2 : tensor<1024x1024xf32>, tensor<4xf32>, tensor<1024x1024xf32>
  }
}
