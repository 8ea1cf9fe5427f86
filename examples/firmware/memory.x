/* QEMU's mps2-an386. Put your board's figures here. */
MEMORY {
  FLASH : ORIGIN = 0x00000000, LENGTH = 128K
  RAM   : ORIGIN = 0x20000000, LENGTH = 64K
}
