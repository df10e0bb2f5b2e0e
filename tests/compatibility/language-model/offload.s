; It copies x to y by way of the host, and reads x in the background meanwhile.
.format 1
.input x f32[4,8]
.output y f32[4,8]

  s.buffer r0, x
  s.buffer r1, y
  dma.copy.f32 vmem[0], hbm[r0], shape=[32], sem=0, background=1
  ici.copy.f32 host[0], hbm[r0], shape=[32], sem=0
  ici.copy.f32 hbm[r1], host[0], shape=[32], sem=0
  ici.wait 0, 2
  sem.wait 0, 1
  halt
