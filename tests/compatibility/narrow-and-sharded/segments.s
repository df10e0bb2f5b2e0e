.format 1
.topology "2x1:mesh"
.input arg0 f32[4,8]
.input arg1 f32[8,8] of [8,16] split [1,1,2,1,8,0]
.output out0 f32[4,4] of [4,8] split [1,1,2]
.kernel dot_general, tier=matrix, source="segments.mlir:4", blocks="grid 1; input 1 x f32[4,8], input 1 x f32[8,8], output 1 x f32[4,8] to vmem", scratch_bytes=0
.kernel multiply, tier=vector, source="segments.mlir:7", blocks="grid 1; input 1 x f32[32] from vmem, output 1 x f32[4,4]", scratch_bytes=0

  kernel dot_general
  s.buffer r0, arg0
  s.buffer r1, arg1
  s.mov r2, 12288
  call L12
  kernel multiply
  s.buffer r0, out0
  s.mov r160, r0
  s.mov r0, 12288
  s.mov r1, r160
  call L21
  halt
L12:
  dma.copy.f32 vmem[0], hbm[r0], shape=[4, 8], dest_strides=[32, 4], source_strides=[32, 4], sem=1
  dma.copy.f32 vmem[4096], hbm[r1], shape=[8, 8], dest_strides=[32, 4], source_strides=[32, 4], sem=2
  sem.wait 1, 1
  sem.wait 2, 1
  mxu.load.f32 0, vmem[4096], k=8, n=8, stride=32
  mxu.matmul.f32 0, vmem[8192], vmem[0], rows=[4], dest_strides=[32], source_strides=[32]
  dma.copy.f32 vmem[r2], vmem[8192], shape=[4, 8], dest_strides=[32, 4], source_strides=[32, 4], sem=3
  sem.wait 3, 1
  ret
L21:
  dma.copy.f32 vmem[0], vmem[r0], shape=[32], dest_strides=[4], source_strides=[4], sem=1
  sem.wait 1, 1
  v.loop [4, 4]
    v.load.f32 v0, vmem[0], strides=[32, 4]
    v.load.f32 v1, vmem[16], strides=[32, 4]
    v.mul.f32 v0, v0, v1
    v.store.f32 vmem[4096], v0, strides=[16, 4]
  v.end
  dma.copy.f32 hbm[r1], vmem[4096], shape=[4, 4], dest_strides=[16, 4], source_strides=[16, 4], sem=2
  sem.wait 2, 1
  ret
