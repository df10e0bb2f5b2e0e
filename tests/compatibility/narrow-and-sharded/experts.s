.format 1
.input arg0 f8E4M3FN[4,8]
.input arg1 i4[2,8,6]
.input arg2 i32[2]
.output out0 f32[4,6]
.output out1 f8E5M2[4,6]
.scratch scratch u8[1024]
.kernel convert, tier=vector, source="experts.mlir:3", blocks="grid 1; input 1 x f8E4M3FN[32], output 1 x bf16[32] to vmem", scratch_bytes=0
.kernel "ragged_dot/pieces", tier=dma, source="experts.mlir:5", blocks="grid 1; input 1 x i32[1,2] in smem, output 1 x i32[] in smem, output 1 x i32[6,3] in smem", scratch_bytes=1024
.kernel ragged_dot, tier=matrix, source="experts.mlir:5", blocks="grid ?; input 1 x i32[] in smem, input 1 x i32[6,3] in smem, input 3 x bf16[4,8] from vmem, input 3 x i4[1,8,6], output 2 x f32[4,6], scratch 2 x bf16[1,8,6]", scratch_bytes=1024
.kernel "convert#2", tier=vector, source="experts.mlir:6", blocks="grid 1; input 1 x f32[24], output 1 x f8E5M2[24]", scratch_bytes=0

  kernel convert
  s.buffer r0, arg0
  s.mov r1, 34816
  call L27
  kernel "ragged_dot/pieces"
  s.buffer r0, arg2
  s.buffer r1, scratch
  s.buffer r2, scratch
  s.add r2, r2, 512
  call L36
  kernel ragged_dot
  s.buffer r0, scratch
  s.buffer r1, scratch
  s.add r1, r1, 512
  s.buffer r2, arg1
  s.buffer r3, out0
  s.mov r160, r2
  s.mov r161, r3
  s.mov r2, 34816
  s.mov r3, r160
  s.mov r4, r161
  call L166
  kernel "convert#2"
  s.buffer r0, out0
  s.buffer r1, out1
  call L398
  halt
L27:
  dma.copy.f8E4M3FN vmem[0], hbm[r0], shape=[32], dest_strides=[1], source_strides=[1], sem=1
  sem.wait 1, 1
  v.loop [32]
    v.load.f8E4M3FN v0, vmem[0], strides=[1]
    v.store.bf16 vmem[4096], v0, strides=[2], flush=on
  v.end
  dma.copy.bf16 vmem[r1], vmem[4096], shape=[32], dest_strides=[2], source_strides=[2], sem=2
  sem.wait 2, 1
  ret
L36:
  dma.copy.i32 smem[1048568], hbm[r0], shape=[2], dest_strides=[4], source_strides=[4], sem=1
  sem.wait 1, 1
  s.mov r0, 0
  s.mov r3, 0
  s.mov r4, 0
L41:
  s.mul r5, r4, 4
  s.add r5, r5, 1048568
  .note "the sizes of the groups of ragged products"
  s.load.i32 r5, smem[r5], assume=[4, r4, 2]
  s.cvt.i64 r5, r5, from=i32
  .note "group {} has the negative size {}"
  check r5, 9223372036854775807, show=[r4, r5]
  s.sub r6, 4, r0
  s.min r5, r5, r6
  s.add r6, r0, r5
  s.eq r7, r5, 0
  beq r7, 0, L53
  s.mov r8, r3
  jump L100
L53:
  s.lt r9, 4, r5
  beq r9, 0, L87
  s.add r11, r5, 3
  s.div.u64 r11, r11, 4
  s.add r12, r11, -1
  s.add r12, r5, r12
  s.div.u64 r12, r12, r11
  s.add r12, r12, 7
  s.div.u64 r12, r12, 8
  s.mul r12, r12, 8
  s.min r12, r12, 4
  s.cvt.i32 r13, r4, from=i64
  s.mov r14, r3
  s.mov r15, 0
  bge r15, r11, L85
L68:
  s.mul r16, r15, r12
  s.add r17, r0, r16
  s.sub r16, r5, r16
  s.min r16, r16, r12
  s.cvt.i32 r17, r17, from=i64
  s.add r18, r14, 1
  s.mul r19, r18, 12
  s.add r20, r19, 1048488
  s.store.i32 smem[r20], r17
  s.cvt.i32 r16, r16, from=i64
  s.add r17, r19, 1048492
  s.store.i32 smem[r17], r16
  s.add r16, r19, 1048496
  s.store.i32 smem[r16], r13
  s.mov r14, r18
  s.add r15, r15, 1
  blt r15, r11, L68
L85:
  s.mov r10, r14
  jump L99
L87:
  s.cvt.i32 r11, r0, from=i64
  s.add r12, r3, 1
  s.mul r13, r12, 12
  s.add r14, r13, 1048488
  s.store.i32 smem[r14], r11
  s.cvt.i32 r5, r5, from=i64
  s.add r11, r13, 1048492
  s.store.i32 smem[r11], r5
  s.cvt.i32 r5, r4, from=i64
  s.add r11, r13, 1048496
  s.store.i32 smem[r11], r5
  s.mov r10, r12
L99:
  s.mov r8, r10
L100:
  s.mov r0, r6
  s.mov r3, r8
  s.add r4, r4, 1
  blt r4, 2, L41
  s.sub r4, 4, r0
  s.eq r5, r4, 0
  beq r5, 0, L109
  s.mov r6, r3
  jump L154
L109:
  s.lt r7, 4, r4
  beq r7, 0, L142
  s.sub r9, 7, r0
  s.div.u64 r9, r9, 4
  s.add r10, r9, -1
  s.add r10, r4, r10
  s.div.u64 r10, r10, r9
  s.add r10, r10, 7
  s.div.u64 r10, r10, 8
  s.mul r10, r10, 8
  s.min r10, r10, 4
  s.mov r11, r3
  s.mov r12, 0
  bge r12, r9, L140
L123:
  s.mul r13, r12, r10
  s.add r14, r0, r13
  s.sub r13, r4, r13
  s.min r13, r13, r10
  s.cvt.i32 r14, r14, from=i64
  s.add r15, r11, 1
  s.mul r16, r15, 12
  s.add r17, r16, 1048488
  s.store.i32 smem[r17], r14
  s.cvt.i32 r13, r13, from=i64
  s.add r14, r16, 1048492
  s.store.i32 smem[r14], r13
  s.add r13, r16, 1048496
  s.store.i32 smem[r13], -1
  s.mov r11, r15
  s.add r12, r12, 1
  blt r12, r9, L123
L140:
  s.mov r8, r11
  jump L153
L142:
  s.cvt.i32 r0, r0, from=i64
  s.add r3, r3, 1
  s.mul r9, r3, 12
  s.add r10, r9, 1048488
  s.store.i32 smem[r10], r0
  s.cvt.i32 r0, r4, from=i64
  s.add r4, r9, 1048492
  s.store.i32 smem[r4], r0
  s.add r0, r9, 1048496
  s.store.i32 smem[r0], -1
  s.mov r8, r3
L153:
  s.mov r6, r8
L154:
  s.store.i32 smem[1048496], -1
  s.add r0, r6, 1
  s.mul r0, r0, 12
  s.add r0, r0, 1048496
  s.store.i32 smem[r0], -1
  s.cvt.i32 r0, r6, from=i64
  s.store.i32 smem[1048560], r0
  dma.copy.i32 hbm[r1], smem[1048560], shape=[], sem=2
  dma.copy.i32 hbm[r2], smem[1048488], shape=[6, 3], dest_strides=[12, 4], source_strides=[12, 4], sem=3
  sem.wait 2, 1
  sem.wait 3, 1
  ret
L166:
  dma.copy.i32 smem[1048568], hbm[r0], shape=[], sem=1
  dma.copy.i32 smem[1048496], hbm[r1], shape=[6, 3], dest_strides=[12, 4], source_strides=[12, 4], sem=2
  sem.wait 1, 1
  sem.wait 2, 1
  s.load.i32 r0, smem[1048568]
  s.cvt.i64 r0, r0, from=i32
  s.max r0, r0, 0
  s.lt r1, 0, r0
  beq r1, 0, L397
  s.rem.u64 r5, 0, r0
  s.add r6, r5, 1
  s.mul r7, r6, 12
  s.add r8, r7, 1048504
  s.load.i32 r9, smem[r8]
  s.cvt.i64 r9, r9, from=i32
  s.add r10, r7, 1048496
  s.load.i32 r11, smem[r10]
  s.cvt.i64 r11, r11, from=i32
  s.add r7, r7, 1048500
  s.load.i32 r12, smem[r7]
  s.cvt.i64 r12, r12, from=i32
  s.lt r13, -1, r9
  s.select r12, r13, r12, 0
  s.max r9, r9, 0
  s.select r13, r13, 1, 0
  s.mul r11, r11, 16
  s.add r11, r11, r2
  dma.copy.bf16 vmem[0], vmem[r11], shape=[r12, 8], dest_strides=[16, 2], source_strides=[16, 2], sem=3
  s.mul r3, r3, 2
  s.mul r9, r9, 48
  s.add r9, r9, r3
  dma.copy.i4 vmem[24576], hbm[r9], shape=[r13, 8, 6], dest_strides=[48, 6, 1], source_strides=[48, 6, 1], sem=4
  s.add r9, r0, -1
  s.lt r11, 0, r9
  s.load.i32 r8, smem[r8]
  s.cvt.i64 r8, r8, from=i32
  s.load.i32 r10, smem[r10]
  s.cvt.i64 r10, r10, from=i32
  s.load.i32 r7, smem[r7]
  s.cvt.i64 r7, r7, from=i32
  s.lt r12, -1, r8
  s.select r7, r12, r7, 0
  s.max r8, r8, 0
  s.select r12, r12, 1, 0
  s.eq r13, r5, r9
  s.select r6, r13, 0, r6
  s.add r6, r6, 1
  s.mul r6, r6, 12
  s.add r13, r6, 1048504
  s.load.i32 r13, smem[r13]
  s.cvt.i64 r13, r13, from=i32
  s.add r14, r6, 1048496
  s.load.i32 r14, smem[r14]
  s.cvt.i64 r14, r14, from=i32
  s.add r6, r6, 1048500
  s.load.i32 r6, smem[r6]
  s.cvt.i64 r6, r6, from=i32
  s.lt r15, -1, r13
  s.select r6, r15, r6, 0
  s.max r13, r13, 0
  s.select r15, r15, 1, 0
  s.ne r10, r10, r14
  s.ne r7, r7, r6
  s.or.i32 r7, r7, r10
  s.and.i32 r7, r11, r7
  beq r7, 0, L235
  s.mul r10, r14, 16
  s.add r10, r10, r2
  dma.copy.bf16 vmem[4096], vmem[r10], shape=[r6, 8], dest_strides=[16, 2], source_strides=[16, 2], sem=3
L235:
  s.ne r6, r8, r13
  s.ne r7, r12, r15
  s.or.i32 r6, r7, r6
  s.and.i32 r6, r11, r6
  beq r6, 0, L243
  s.mul r7, r13, 48
  s.add r7, r7, r3
  dma.copy.i4 vmem[28672], hbm[r7], shape=[r15, 8, 6], dest_strides=[48, 6, 1], source_strides=[48, 6, 1], sem=4
L243:
  s.mov r6, r5
  s.mov r7, 0
  s.mov r8, 12288
  s.mov r10, 18432
  s.mov r11, 26624
  s.mov r12, 1
  s.mov r13, 1
  s.mov r14, 0
  s.mov r15, 0
  bge r15, r0, L396
L253:
  s.sub r16, r9, r15
  s.eq r17, r6, r9
  s.add r18, r6, 1
  s.select r17, r17, 0, r18
  s.mul r18, r18, 12
  s.add r19, r18, 1048504
  s.load.i32 r20, smem[r19]
  s.cvt.i64 r20, r20, from=i32
  s.add r21, r18, 1048496
  s.load.i32 r21, smem[r21]
  s.cvt.i64 r21, r21, from=i32
  s.add r18, r18, 1048500
  s.load.i32 r22, smem[r18]
  s.cvt.i64 r22, r22, from=i32
  s.lt r23, -1, r20
  s.select r24, r23, r22, 0
  s.max r20, r20, 0
  s.select r23, r23, 1, 0
  s.add r25, r17, 1
  s.mul r26, r25, 12
  s.add r27, r26, 1048504
  s.load.i32 r27, smem[r27]
  s.cvt.i64 r27, r27, from=i32
  s.add r28, r26, 1048496
  s.load.i32 r28, smem[r28]
  s.cvt.i64 r28, r28, from=i32
  s.add r26, r26, 1048500
  s.load.i32 r26, smem[r26]
  s.cvt.i64 r26, r26, from=i32
  s.lt r29, -1, r27
  s.select r30, r29, r26, 0
  s.max r27, r27, 0
  s.select r29, r29, 1, 0
  s.eq r31, r16, 0
  s.ne r32, r16, 0
  s.ne r33, r21, r28
  s.ne r24, r24, r30
  s.or.i32 r24, r24, r33
  s.and.i32 r24, r32, r24
  s.eq r34, r7, 8192
  s.add r35, r7, 4096
  s.select r34, r34, 0, r35
  s.select r34, r24, r34, r7
  s.ne r20, r20, r27
  s.ne r23, r23, r29
  s.or.i32 r23, r23, r20
  s.and.i32 r23, r32, r23
  s.eq r35, r8, 16384
  s.add r36, r8, 2048
  s.select r35, r35, 12288, r36
  s.select r35, r23, r35, r8
  s.ne r26, r22, r26
  s.or.i32 r26, r26, r33
  s.and.i32 r26, r32, r26
  s.sub r33, 40960, r10
  s.select r33, r26, r33, r10
  s.and.i32 r20, r32, r20
  s.sub r32, 57344, r11
  s.select r20, r20, r32, r11
  s.lt r16, 1, r16
  s.eq r32, r17, r9
  s.select r25, r32, 0, r25
  s.add r25, r25, 1
  s.mul r25, r25, 12
  s.add r32, r25, 1048504
  s.load.i32 r32, smem[r32]
  s.cvt.i64 r32, r32, from=i32
  s.add r36, r25, 1048496
  s.load.i32 r36, smem[r36]
  s.cvt.i64 r36, r36, from=i32
  s.add r25, r25, 1048500
  s.load.i32 r25, smem[r25]
  s.cvt.i64 r25, r25, from=i32
  s.lt r37, -1, r32
  s.select r25, r37, r25, 0
  s.max r32, r32, 0
  s.select r37, r37, 1, 0
  s.ne r28, r28, r36
  s.ne r30, r30, r25
  s.or.i32 r28, r30, r28
  s.and.i32 r28, r16, r28
  beq r28, 0, L341
  s.eq r30, r34, 8192
  s.add r38, r34, 4096
  s.select r30, r30, 0, r38
  s.mul r36, r36, 16
  s.add r36, r36, r2
  dma.copy.bf16 vmem[r30], vmem[r36], shape=[r25, 8], dest_strides=[16, 2], source_strides=[16, 2], sem=3
L341:
  s.ne r25, r27, r32
  s.ne r27, r29, r37
  s.or.i32 r25, r27, r25
  s.and.i32 r16, r16, r25
  beq r16, 0, L353
  s.eq r25, r35, 16384
  s.add r27, r35, 2048
  s.select r25, r25, 12288, r27
  s.mul r25, r25, 2
  s.mul r27, r32, 48
  s.add r27, r27, r3
  dma.copy.i4 vmem[r25], hbm[r27], shape=[r37, 8, 6], dest_strides=[48, 6, 1], source_strides=[48, 6, 1], sem=4
L353:
  s.cvt.i64 r16, r24, from=i32
  sem.wait 3, r12
  s.cvt.i64 r23, r23, from=i32
  sem.wait 4, r13
  s.min r24, r14, 1
  s.sub r25, r14, r24
  sem.wait 5, r25
  s.mul r25, r8, 2
  s.load.i32 r19, smem[r19]
  s.cvt.i64 r19, r19, from=i32
  s.load.i32 r18, smem[r18]
  s.cvt.i64 r18, r18, from=i32
  s.lt r27, -1, r19
  beq r27, 0, L374
  v.loop [8, 6]
    v.load.i4 v0, vmem[r25], strides=[6, 1]
    v.cvt.bf16 v0, v0, from=i32
    v.store.bf16 vmem[r11], v0, strides=[12, 2]
  v.end
  mxu.load.bf16 0, vmem[r11], k=8, n=6, stride=12
  mxu.matmul.bf16 0, vmem[r10], vmem[r7], rows=[r18], dest_strides=[24], source_strides=[16]
L374:
  s.le r19, r19, -1
  beq r19, 0, L379
  v.loop [r18, 6]
    v.store.f32 vmem[r10], 0, strides=[24, 4]
  v.end
L379:
  s.or.i32 r18, r26, r31
  beq r18, 0, L384
  s.mul r19, r21, 24
  s.add r19, r19, r4
  dma.copy.f32 hbm[r19], vmem[r10], shape=[r22, 6], dest_strides=[24, 4], source_strides=[24, 4], sem=5
L384:
  s.cvt.i64 r18, r18, from=i32
  s.add r18, r24, r18
  s.mov r6, r17
  s.mov r7, r34
  s.mov r8, r35
  s.mov r10, r33
  s.mov r11, r20
  s.mov r12, r16
  s.mov r13, r23
  s.mov r14, r18
  s.add r15, r15, 1
  blt r15, r0, L253
L396:
  sem.wait 5, r14
L397:
  ret
L398:
  dma.copy.f32 vmem[0], hbm[r0], shape=[24], dest_strides=[4], source_strides=[4], sem=1
  sem.wait 1, 1
  v.loop [24]
    v.load.f32 v0, vmem[0], strides=[4]
    v.store.f8E5M2 vmem[4096], v0, strides=[1], flush=on
  v.end
  dma.copy.f8E5M2 hbm[r1], vmem[4096], shape=[24], dest_strides=[1], source_strides=[1], sem=2
  sem.wait 2, 1
  ret
