.format 1
.input x f32[4,8]
.constant w f32[8,6] only_at_load = "000000c0000080bf000000000000803f00000040000000c0000080bf000000000000803f00000040000000c0000080bf000000000000803f00000040000000c0000080bf000000000000803f00000040000000c0000080bf000000000000803f00000040000000c0000080bf000000000000803f00000040000000c0000080bf000000000000803f00000040000000c0000080bf000000000000803f00000040000000c0000080bf000000000000803f00000040000000c0000080bf00000000"
.output out0 f32[4,6]
.prepared prepared3 f32[8,6]
.kernel dot_general, tier=matrix, source="layer.mlir:5", blocks="grid 1; input 1 x f32[4,8], input 1 x f32[8,6], output 1 x f32[4,6], scratch 1 x f32[4,6]", scratch_bytes=0
.kernel load, tier=vector, source="layer.mlir:4", blocks="grid 1; input 1 x f32[48], output 1 x f32[48]", scratch_bytes=0

  kernel dot_general
  s.buffer r0, x
  s.buffer r1, prepared3
  s.buffer r2, out0
  call L17
  halt
L6:
  dma.copy.f32 vmem[0], hbm[r0], shape=[48], dest_strides=[4], source_strides=[4], sem=1
  sem.wait 1, 1
  v.loop [48]
    v.load.f32 v0, vmem[0], strides=[4]
    v.mul.f32 v0, v0, v0
    v.div.f32 v0, v0, 16
    v.store.f32 vmem[4096], v0, strides=[4]
  v.end
  dma.copy.f32 hbm[r1], vmem[4096], shape=[48], dest_strides=[4], source_strides=[4], sem=2
  sem.wait 2, 1
  ret
L17:
  dma.copy.f32 vmem[0], hbm[r0], shape=[4, 8], dest_strides=[512, 4], source_strides=[32, 4], sem=1
  dma.copy.f32 vmem[4096], hbm[r1], shape=[8, 6], dest_strides=[512, 4], source_strides=[24, 4], sem=2
  sem.wait 1, 1
  sem.wait 2, 1
  mxu.load.f32 0, vmem[4096], k=8, n=6, stride=512
  mxu.matmul.f32 0, vmem[12288], vmem[0], rows=[4], dest_strides=[512], source_strides=[512]
  v.loop [4, 6]
    v.load.f32 v0, vmem[12288], strides=[512, 4]
    v.tanh.f32 v0, v0
    v.store.f32 vmem[8192], v0, strides=[512, 4]
  v.end
  dma.copy.f32 hbm[r2], vmem[8192], shape=[4, 6], dest_strides=[24, 4], source_strides=[512, 4], sem=3
  sem.wait 3, 1
  ret
.load
  kernel load
  s.buffer r0, w
  s.buffer r1, prepared3
  call L6
  halt
