/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The part of QEMU's plugin interface that kbench uses, since distributions
 * ship no header for it. It covers QEMU 7.2 to 11.1.
 */
#ifndef KBENCH_QEMU_H
#define KBENCH_QEMU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define QEMU_NO_REGS		0
#define QEMU_LOADS_AND_STORES	3

struct qemu_block;
struct qemu_insn;

/* From version 7, a callback gets data of the plugin's choice, and not the plugin's id. */
#ifdef QEMU_PLUGIN_V7
#define QEMU_RESET_PARAMS		void *data
#define QEMU_TRANSLATION_PARAMS		struct qemu_block *translated, void *data
#else
#define QEMU_RESET_PARAMS		uint64_t id
#define QEMU_TRANSLATION_PARAMS		uint64_t id, struct qemu_block *translated
#endif

/* Before version 7 these two have no @data, and x86-64 lets them ignore it. */
void qemu_plugin_reset(uint64_t id, void (*done)(QEMU_RESET_PARAMS), void *data);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id,
					   void (*call)(QEMU_TRANSLATION_PARAMS), void *data);
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_block *block,
					  void (*call)(unsigned int cpu, void *data),
					  int registers, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_insn *insn,
					    void (*call)(unsigned int cpu, void *data),
					    int registers, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_insn *insn,
				      void (*call)(unsigned int cpu, uint32_t access,
						   uint64_t address, void *data),
				      int registers, int which, void *data);

size_t qemu_plugin_tb_n_insns(const struct qemu_block *block);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_block *block);
struct qemu_insn *qemu_plugin_tb_get_insn(const struct qemu_block *block, size_t index);
size_t qemu_plugin_insn_size(const struct qemu_insn *insn);
unsigned int qemu_plugin_mem_size_shift(uint32_t access);
bool qemu_plugin_mem_is_store(uint32_t access);

/* Up to version 2 it returns the bytes' address. From 3 it copies them to @to. */
const void *qemu_plugin_insn_data(const struct qemu_insn *insn, void *to, size_t size);

/* What QEMU looks for in a plugin. */
extern int qemu_plugin_version;
int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv);

#endif /* KBENCH_QEMU_H */
