; out0 = a x b, by hand: a[1024,128] streams through one 128 x 128 weight tile in
; blocks of 256 rows. While the MXU works on one block, DMA fetches the next and
; stores the one before.
;
;   tpuc examples/matmul.s --target tpu-v5e -o matmul.tpux
;   tpusim run matmul.tpux

.format 1
.input a bf16[1024,128]
.input b bf16[128,128]
.output out0 f32[1024,128]
.kernel matmul, tier=matrix, source="matmul.s"

; VMEM holds b, then two blocks of a, then two blocks of the result.
.set WEIGHTS, 0
.set ROWS_BYTES, 65536
.set SUMS_BYTES, 131072
.set ROWS_AT, 131072
.set SUMS_AT, 262144

.set a_next, r0
.set out_next, r1
.set rows, r2
.set sums, r3
.set block, r4
.set spare, r5

.set LOADED, 0
.set STORED, 1

  kernel matmul
  s.buffer spare, b
  dma.copy.bf16 vmem[WEIGHTS], hbm[spare], shape=[128, 128], sem=LOADED
  s.buffer a_next, a
  dma.copy.bf16 vmem[ROWS_AT], hbm[a_next], shape=[256, 128], sem=LOADED
  s.buffer out_next, out0
  s.mov rows, ROWS_AT
  s.mov sums, SUMS_AT
  s.mov block, 0
  sem.wait LOADED, 1
  mxu.load.bf16 0, vmem[WEIGHTS], k=128, n=128, stride=256

next_block:
  s.xor spare, rows, ROWS_BYTES       ; The other buffer.
  beq block, 3, fetched
  s.add a_next, a_next, ROWS_BYTES
  dma.copy.bf16 vmem[spare], hbm[a_next], shape=[256, 128], sem=LOADED
fetched:
  sem.wait LOADED, 1                  ; The older transfer: this block's rows.
  blt block, 2, free
  sem.wait STORED, 1                  ; These sums held the block before last.
free:
  mxu.matmul.bf16 0, vmem[sums], vmem[rows], rows=[256],
      dest_strides=[512], source_strides=[256]
  dma.copy.f32 hbm[out_next], vmem[sums], shape=[256, 128], sem=STORED
  s.add out_next, out_next, SUMS_BYTES
  s.mov rows, spare
  s.xor sums, sums, SUMS_BYTES
  s.add block, block, 1
  blt block, 4, next_block

  sem.wait STORED, 2
  halt
