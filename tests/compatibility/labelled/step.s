.format 1
.schedule xla, "--no-fusion --no-vmem-residency"
.input weight f32[8,6]
.input x f32[4,8]
.output out0 f32[8,6]
.scratch scratch u8[2560]
.temporary %0 f32[] at_peak 512
.temporary %1 f32[] at_peak 512
.temporary %2 f32[4,6]
.temporary %3 f32[4,6] at_peak 512
.temporary %4 f32[4,6] at_peak 512
.temporary %5 f32[4,6] at_peak 512
.temporary %6 f32[4,6]
.temporary %7 f32[4,6]
.temporary %8 f32[6,8]
.temporary %9 f32[6,8]
.kernel kernel, tier=vector, source="q.py:22", blocks="grid 1; output 1 x f32[]", scratch_bytes=512, kind="data movement", phase=optimizer, unfused=switched_off, writes=%0[4]
.kernel constant, tier=vector, blocks="grid 1; output 1 x f32[]", scratch_bytes=1024, kind="data movement", unfused=switched_off, writes=%1[4]
.kernel "jvp(layer)", tier=matrix, source="step.py:4", module=layer, blocks="grid 1; input 1 x f32[4,8], input 1 x f32[8,6], output 1 x f32[4,6]", scratch_bytes=1536, kind=dense, unfused=switched_off, product=[1,4,8,6], reads=x[128], reads=weight[192], writes=%2[96]
.kernel "jvp(layer)/tanh", tier=vector, source="step.py:4", module=layer, blocks="grid 1; input 1 x f32[24], output 1 x f32[24]", scratch_bytes=2048, kind=elementwise, unfused=switched_off, reads=%2[96], writes=%3[96]
.kernel "jvp(layer)/sub", tier=vector, source="step.py:4", module=layer, blocks="grid 1; input 1 x f32[], input 1 x f32[24], output 1 x f32[24]", scratch_bytes=2048, kind=elementwise, unfused=switched_off, reads=%1[4], reads=%3[96], writes=%4[96]
.kernel "transpose(jvp(layer))/mul", tier=vector, source="step.py:4", module=layer, blocks="grid 1; input 1 x f32[], input 1 x f32[24], output 1 x f32[24]", scratch_bytes=2560, kind=elementwise, phase=backward, unfused=switched_off, reads=%1[4], reads=%4[96], writes=%5[96]
.kernel "transpose(jvp(layer))/mul#2", tier=vector, source="step.py:4", module=layer, blocks="grid 1; input 1 x f32[24], input 1 x f32[24], output 1 x f32[24]", scratch_bytes=2048, kind=elementwise, phase=backward, unfused=switched_off, reads=%5[96], reads=%3[96], writes=%6[96]
.kernel "transpose(jvp(layer))/add_any", tier=vector, source="step.py:4", module=layer, blocks="grid 1; input 1 x f32[24], input 1 x f32[24], output 1 x f32[24]", scratch_bytes=2048, kind=elementwise, phase=backward, unfused=switched_off, reads=%5[96], reads=%6[96], writes=%7[96]
.kernel "transpose(jvp(layer))", tier=matrix, source="step.py:4", module=layer, blocks="grid 1; input 1 x f32[4,6], input 1 x f32[4,8], output 1 x f32[6,8]", scratch_bytes=1536, kind=dense, phase=backward, unfused=switched_off, product=[1,6,4,8], reads=%7[96], reads=x[128], writes=%8[192]
.kernel div, tier=vector, source="step.py:6", blocks="grid 1; input 1 x f32[48], input 1 x f32[], output 1 x f32[48]", scratch_bytes=1536, kind=elementwise, phase=optimizer, unfused=switched_off, reads=%8[192], reads=%0[4], writes=%9[192]
.kernel sub, tier=vector, source="step.py:6", blocks="grid 1; input 1 x f32[8,6], input 1 x f32[6,8], output 1 x f32[8,6]", scratch_bytes=512, kind=elementwise, phase=optimizer, unfused=switched_off, reads=weight[192], reads=%9[192], writes=out0[192]

  kernel kernel
  s.buffer r0, scratch
  call L72
  kernel constant
  s.buffer r0, scratch
  s.add r0, r0, 512
  call L78
  kernel "jvp(layer)"
  s.buffer r0, x
  s.buffer r1, weight
  s.buffer r2, scratch
  s.add r2, r2, 1024
  call L84
  kernel "jvp(layer)/tanh"
  s.buffer r0, scratch
  s.add r0, r0, 1024
  s.buffer r1, scratch
  s.add r1, r1, 1536
  call L108
  kernel "jvp(layer)/sub"
  s.buffer r0, scratch
  s.add r0, r0, 512
  s.buffer r1, scratch
  s.add r1, r1, 1536
  s.buffer r2, scratch
  s.add r2, r2, 1024
  call L118
  kernel "transpose(jvp(layer))/mul"
  s.buffer r0, scratch
  s.add r0, r0, 512
  s.buffer r1, scratch
  s.add r1, r1, 1024
  s.buffer r2, scratch
  s.add r2, r2, 2048
  call L131
  kernel "transpose(jvp(layer))/mul#2"
  s.buffer r0, scratch
  s.add r0, r0, 2048
  s.buffer r1, scratch
  s.add r1, r1, 1536
  s.buffer r2, scratch
  s.add r2, r2, 512
  call L144
  kernel "transpose(jvp(layer))/add_any"
  s.buffer r0, scratch
  s.add r0, r0, 2048
  s.buffer r1, scratch
  s.add r1, r1, 512
  s.buffer r2, scratch
  s.add r2, r2, 1024
  call L157
  kernel "transpose(jvp(layer))"
  s.buffer r0, scratch
  s.add r0, r0, 1024
  s.buffer r1, x
  s.buffer r2, scratch
  s.add r2, r2, 512
  call L170
  kernel div
  s.buffer r0, scratch
  s.add r0, r0, 512
  s.buffer r1, scratch
  s.buffer r2, scratch
  s.add r2, r2, 1024
  call L202
  kernel sub
  s.buffer r0, weight
  s.buffer r1, scratch
  s.add r1, r1, 1024
  s.buffer r2, out0
  call L215
  halt
L72:
  v.loop [1]
    v.store.f32 vmem[0], 8, strides=[0]
  v.end
  dma.copy.f32 hbm[r0], vmem[0], shape=[], sem=1
  sem.wait 1, 1
  ret
L78:
  v.loop [1]
    v.store.f32 vmem[0], 1, strides=[0]
  v.end
  dma.copy.f32 hbm[r0], vmem[0], shape=[], sem=1
  sem.wait 1, 1
  ret
L84:
  dma.copy.f32 vmem[0], hbm[r0], shape=[4, 8], dest_strides=[32, 4], source_strides=[32, 4], sem=1, tiles=[4, 32, 4, 512]
  dma.copy.f32 vmem[4096], hbm[r1], shape=[8, 6], dest_strides=[24, 4], source_strides=[24, 4], sem=2, tiles=[8, 24, 8, 512]
  sem.wait 1, 1
  sem.wait 2, 1
  s.mov r0, 0
L89:
  s.mul r1, r0, 64
  s.mul r3, r0, 48
  s.add r3, r3, 8192
  s.and r4, r0, 1
  mxu.load.f32 r4, vmem[4096], k=8, n=6, stride=24
  mxu.matmul.f32 r4, vmem[r3], vmem[r1], rows=[2], dest_strides=[24], source_strides=[32]
  mxu.load.f32 r4, vmem[4096], k=8, n=6, stride=24, part=high
  mxu.matmul.f32 r4, vmem[r3], vmem[r1], rows=[2], dest_strides=[24], source_strides=[32], accumulate=1, part=middle
  mxu.matmul.f32 r4, vmem[r3], vmem[r1], rows=[2], dest_strides=[24], source_strides=[32], accumulate=1, part=low
  mxu.load.f32 r4, vmem[4096], k=8, n=6, stride=24, part=middle
  mxu.matmul.f32 r4, vmem[r3], vmem[r1], rows=[2], dest_strides=[24], source_strides=[32], accumulate=1, part=high
  mxu.matmul.f32 r4, vmem[r3], vmem[r1], rows=[2], dest_strides=[24], source_strides=[32], accumulate=1, part=middle
  mxu.load.f32 r4, vmem[4096], k=8, n=6, stride=24, part=low
  mxu.matmul.f32 r4, vmem[r3], vmem[r1], rows=[2], dest_strides=[24], source_strides=[32], accumulate=1, part=high
  s.add r0, r0, 1
  blt r0, 2, L89
  dma.copy.f32 hbm[r2], vmem[8192], shape=[4, 6], dest_strides=[24, 4], source_strides=[24, 4], sem=3
  sem.wait 3, 1
  ret
L108:
  dma.copy.f32 vmem[0], hbm[r0], shape=[24], dest_strides=[4], source_strides=[4], sem=1
  sem.wait 1, 1
  v.loop [24]
    v.load.f32 v0, vmem[0], strides=[4]
    v.tanh.f32 v0, v0
    v.store.f32 vmem[4096], v0, strides=[4]
  v.end
  dma.copy.f32 hbm[r1], vmem[4096], shape=[24], dest_strides=[4], source_strides=[4], sem=2
  sem.wait 2, 1
  ret
L118:
  dma.copy.f32 vmem[0], hbm[r0], shape=[], sem=1
  dma.copy.f32 vmem[4096], hbm[r1], shape=[24], dest_strides=[4], source_strides=[4], sem=2
  sem.wait 1, 1
  sem.wait 2, 1
  v.loop [24]
    v.load.f32 v0, vmem[0], strides=[0]
    v.load.f32 v1, vmem[4096], strides=[4]
    v.sub.f32 v0, v0, v1
    v.store.f32 vmem[8192], v0, strides=[4]
  v.end
  dma.copy.f32 hbm[r2], vmem[8192], shape=[24], dest_strides=[4], source_strides=[4], sem=3
  sem.wait 3, 1
  ret
L131:
  dma.copy.f32 vmem[0], hbm[r0], shape=[], sem=1
  dma.copy.f32 vmem[4096], hbm[r1], shape=[24], dest_strides=[4], source_strides=[4], sem=2
  sem.wait 1, 1
  sem.wait 2, 1
  v.loop [24]
    v.load.f32 v0, vmem[0], strides=[0]
    v.load.f32 v1, vmem[4096], strides=[4]
    v.mul.f32 v0, v0, v1
    v.store.f32 vmem[8192], v0, strides=[4]
  v.end
  dma.copy.f32 hbm[r2], vmem[8192], shape=[24], dest_strides=[4], source_strides=[4], sem=3
  sem.wait 3, 1
  ret
L144:
  dma.copy.f32 vmem[0], hbm[r0], shape=[24], dest_strides=[4], source_strides=[4], sem=1
  dma.copy.f32 vmem[4096], hbm[r1], shape=[24], dest_strides=[4], source_strides=[4], sem=2
  sem.wait 1, 1
  sem.wait 2, 1
  v.loop [24]
    v.load.f32 v0, vmem[0], strides=[4]
    v.load.f32 v1, vmem[4096], strides=[4]
    v.mul.f32 v0, v0, v1
    v.store.f32 vmem[8192], v0, strides=[4]
  v.end
  dma.copy.f32 hbm[r2], vmem[8192], shape=[24], dest_strides=[4], source_strides=[4], sem=3
  sem.wait 3, 1
  ret
L157:
  dma.copy.f32 vmem[0], hbm[r0], shape=[24], dest_strides=[4], source_strides=[4], sem=1
  dma.copy.f32 vmem[4096], hbm[r1], shape=[24], dest_strides=[4], source_strides=[4], sem=2
  sem.wait 1, 1
  sem.wait 2, 1
  v.loop [24]
    v.load.f32 v0, vmem[0], strides=[4]
    v.load.f32 v1, vmem[4096], strides=[4]
    v.add.f32 v0, v0, v1
    v.store.f32 vmem[8192], v0, strides=[4]
  v.end
  dma.copy.f32 hbm[r2], vmem[8192], shape=[24], dest_strides=[4], source_strides=[4], sem=3
  sem.wait 3, 1
  ret
L170:
  dma.copy.f32 vmem[0], hbm[r0], shape=[4, 6], dest_strides=[24, 4], source_strides=[24, 4], sem=1
  dma.copy.f32 vmem[4096], hbm[r1], shape=[4, 8], dest_strides=[32, 4], source_strides=[32, 4], sem=2, tiles=[4, 32, 4, 512]
  sem.wait 1, 1
  sem.wait 2, 1
  s.mov r0, 0
L175:
  s.mul r1, r0, 32
  s.add r1, r1, 4096
  s.mul r3, r0, 24
  s.ne r4, r0, 0
  s.mov r5, 0
L180:
  s.mul r6, r5, 12
  s.add r6, r3, r6
  s.mul r7, r5, 96
  s.add r7, r7, 8192
  s.and r8, r5, 1
  mxu.load.f32 r8, vmem[r1], k=1, n=8, stride=0
  mxu.matmul.f32 r8, vmem[r7], vmem[r6], rows=[3], dest_strides=[32], source_strides=[4], accumulate=r4
  mxu.load.f32 r8, vmem[r1], k=1, n=8, stride=0, part=high
  mxu.matmul.f32 r8, vmem[r7], vmem[r6], rows=[3], dest_strides=[32], source_strides=[4], accumulate=1, part=middle
  mxu.matmul.f32 r8, vmem[r7], vmem[r6], rows=[3], dest_strides=[32], source_strides=[4], accumulate=1, part=low
  mxu.load.f32 r8, vmem[r1], k=1, n=8, stride=0, part=middle
  mxu.matmul.f32 r8, vmem[r7], vmem[r6], rows=[3], dest_strides=[32], source_strides=[4], accumulate=1, part=high
  mxu.matmul.f32 r8, vmem[r7], vmem[r6], rows=[3], dest_strides=[32], source_strides=[4], accumulate=1, part=middle
  mxu.load.f32 r8, vmem[r1], k=1, n=8, stride=0, part=low
  mxu.matmul.f32 r8, vmem[r7], vmem[r6], rows=[3], dest_strides=[32], source_strides=[4], accumulate=1, part=high
  s.add r5, r5, 1
  blt r5, 2, L180
  s.add r0, r0, 1
  blt r0, 4, L175
  dma.copy.f32 hbm[r2], vmem[8192], shape=[6, 8], dest_strides=[32, 4], source_strides=[32, 4], sem=3
  sem.wait 3, 1
  ret
L202:
  dma.copy.f32 vmem[0], hbm[r0], shape=[48], dest_strides=[4], source_strides=[4], sem=1
  dma.copy.f32 vmem[4096], hbm[r1], shape=[], sem=2
  sem.wait 1, 1
  sem.wait 2, 1
  v.loop [48]
    v.load.f32 v0, vmem[0], strides=[4]
    v.load.f32 v1, vmem[4096], strides=[0]
    v.div.f32 v0, v0, v1
    v.store.f32 vmem[8192], v0, strides=[4]
  v.end
  dma.copy.f32 hbm[r2], vmem[8192], shape=[48], dest_strides=[4], source_strides=[4], sem=3
  sem.wait 3, 1
  ret
L215:
  dma.copy.f32 vmem[0], hbm[r0], shape=[8, 6], dest_strides=[24, 4], source_strides=[24, 4], sem=1, tiles=[8, 24, 8, 512]
  dma.copy.f32 vmem[4096], hbm[r1], shape=[6, 8], dest_strides=[32, 4], source_strides=[32, 4], sem=2
  sem.wait 1, 1
  sem.wait 2, 1
  v.loop [8, 6]
    v.load.f32 v0, vmem[0], strides=[24, 4]
    v.load.f32 v1, vmem[4096], strides=[4, 32]
    v.sub.f32 v0, v0, v1
    v.store.f32 vmem[8192], v0, strides=[24, 4]
  v.end
  dma.copy.f32 hbm[r2], vmem[8192], shape=[8, 6], dest_strides=[24, 4], source_strides=[24, 4], sem=3, tiles=[8, 24, 8, 512]
  sem.wait 3, 1
  ret
