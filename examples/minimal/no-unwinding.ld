/* Drops the tables for unwinding. A panic still prints its message, but no backtrace. */
SECTIONS { /DISCARD/ : { *(.eh_frame) *(.gcc_except_table .gcc_except_table.*) } } INSERT AFTER .text;
