// A plugin for qemu-user 7.2 that prints how many instructions a program with one thread has executed.
// Debian ships no header for plugins, so the part of version 1 that this needs is declared here.

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

typedef uint64_t plugin_id;
struct block;
enum inline_operation { ADD_TO_U64 };

size_t qemu_plugin_tb_n_insns(const struct block *);
void qemu_plugin_register_vcpu_tb_exec_inline(struct block *, enum inline_operation, void *counter, uint64_t amount);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, struct block *));
void qemu_plugin_register_atexit_cb(plugin_id, void (*)(plugin_id, void *), void *argument);

int qemu_plugin_version = 1;
static uint64_t executed;

static void instrument(plugin_id id, struct block *block) {
    qemu_plugin_register_vcpu_tb_exec_inline(block, ADD_TO_U64, &executed, qemu_plugin_tb_n_insns(block));
}

static void report(plugin_id id, void *counter) {
    fprintf(stderr, "\n%" PRIu64 "\n", *(uint64_t *)counter);
}

int qemu_plugin_install(plugin_id id, const void *information, int count, char **arguments) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, instrument);
    qemu_plugin_register_atexit_cb(id, report, &executed);
    return 0;
}
