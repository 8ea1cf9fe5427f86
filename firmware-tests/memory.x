/* QEMU's mps2-an386, cut down to the size of a small Cortex-M4. */
MEMORY {
  FLASH : ORIGIN = 0x00000000, LENGTH = 1M
  RAM   : ORIGIN = 0x20000000, LENGTH = 64K
}
