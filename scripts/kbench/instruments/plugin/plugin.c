// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QEMU plugin that counts, for each call stack, what the module's timed
 * regions do, and all that the kernel does during an operation on the table.
 * Its arguments are out=FOLDER, and optionally profile=on and armed=on. Until it
 * is armed by that or by the module's first mark, it only looks for that mark,
 * so that booting goes at full speed.
 *
 * Under -icount all CPUs run on one thread, so nothing here takes a lock.
 */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "marks.h"
#include "qemu.h"
#include "rtnl.h"
#include "threads.h"
#include "touches.h"

#define KERNEL_CODE	0xffffffff80000000
#define MAX_INSN_BYTES	16
#define ACCESS_BITS	8
#define PAGE_BYTES	4096
#define PROGRESS_STEP	10000000
#define HLT		0xf4
#define SYSRET		"\x48\x0f\x07"

/* A mark may lie anywhere in its block, so it knows how much of that is left. */
struct mark {
	enum kb_mark which;
	struct block *block;
	int instructions_left;
};

struct instruction {
	struct block *block;
	uint64_t address;
	int32_t displacement;
	bool is_atomic;
};

struct access_kind {
	uint32_t access;
	unsigned int size;
	bool is_store;
};

static struct cpu {
	struct node *node;	/* NULL outside a timed region */
	struct node *before;	/* the one that led to it */
	enum ending ending;	/* of the block there */
	struct node *caller;	/* in an operation, of the next block */
	uint64_t thread;	/* in an operation, the stack that it last used */
	bool writes;		/* it changes the table, between another CPU's batches */
} cpus[MAX_CPUS];

int qemu_plugin_version;

static uint64_t plugin;
static const char *folder;
static FILE *out, *progress, *pulse;
static bool profiles;	/* so that an operation's branches are learnt too */
static bool armed, in_run, in_operation, seeks_rtnl;
static uint64_t rtnl;	/* the mutex's address */
static uint64_t executed, reported;	/* instructions, in this operation */
static enum phase phase;
static uint64_t batches[PHASES];

static void watch(QEMU_RESET_PARAMS);

/* QEMU reads the version before it calls anything, and refuses one that is too old or new. */
static void __attribute__((constructor)) choose_version(void)
{
#ifdef QEMU_PLUGIN_V7
	qemu_plugin_version = 7;
#else
	qemu_plugin_version = dlsym(RTLD_DEFAULT, "qemu_plugin_register_vcpu_tb_exec_cond_cb") ? 3 :
			      dlsym(RTLD_DEFAULT, "qemu_plugin_scoreboard_new") ? 2 : 1;
#endif
}

static void read_insn(const struct qemu_insn *insn, uint8_t bytes[MAX_INSN_BYTES])
{
	size_t size = qemu_plugin_insn_size(insn);
	const void *found;

	memset(bytes, 0, MAX_INSN_BYTES);
	found = qemu_plugin_insn_data(insn, bytes, size);
	if (qemu_plugin_version < 3)
		memcpy(bytes, found, size);
}

static enum kb_mark mark_in(const uint8_t *bytes)
{
	uint32_t words[2];

	memcpy(words, bytes, sizeof(words));
	words[1] -= KB_MARK_BASE;
	return words[0] == KB_MARK_OPCODE && words[1] < KB_MARKS ? words[1] : KB_MARKS;
}

static void enter(struct cpu *cpu, struct node *caller, struct block *block)
{
	cpu->before = cpu->node;
	cpu->node = stacks_node(cpu->before, caller, block);
	cpu->node->visits += phase == COUNTED;
	cpu->ending = block->ending;
}

/* Counts what only the next block can show of the one that has ended. */
static void leave(struct cpu *cpu, const struct block *next)
{
	const struct block *block = cpu->node->block;
	int64_t *counts = cpu->node->counts[phase];

	/* QEMU 7.2 gives such an instruction a block of its own, and lists it in the last too. */
	if (block->at_edge == next->address) {
		counts[INSTRUCTIONS]--;
		counts[block->last] -= block->last != INSTRUCTIONS;
		cpu->ending = GOES_ON;
	} else if (block->branch && (in_run || profiles)) {
		bool taken = next->address != block->end;

		counts[MISPREDICTIONS] += branches_learn(block->branch, taken);
	} else if (cpu->ending == CALLS && next->replaces_return) {
		/* This is a retpoline's thunk, and the call is that of whoever came here. */
		(cpu->before ?: cpu->node)->counts[phase][INDIRECT_CALLS]++;
	}
}

/* Shows kbench that the kernel does not hang, at most once a second. */
static void beat(void)
{
	static time_t last;
	time_t now = time(NULL);

	if (now != last)
		futimens(fileno(pulse), NULL);
	last = now;
}

static void on_sysret(unsigned int number, void *unused)
{
	beat();
}

static void on_halt(unsigned int number, void *unused)
{
	if (!number)
		rtnl_halt();
}

static void report_progress(void)
{
	rewind(progress);
	fprintf(progress, "%20lu\n", executed);
	fflush(progress);
	reported = executed;
}

static void on_block(unsigned int number, void *data)
{
	struct cpu *cpu = &cpus[number];
	struct block *block = data;
	struct node *caller;

	if (cpu->node)
		leave(cpu, block);
	if (in_operation) {
		caller = cpu->caller;
		executed += block->counts[INSTRUCTIONS];
		if (executed - reported > PROGRESS_STEP)
			report_progress();
	} else if (cpu->node) {
		caller = cpu->ending == CALLS ? cpu->node : cpu->node->caller;
		if (cpu->ending == RETURNS && caller)
			caller = caller->caller;
	} else {
		return;
	}
	enter(cpu, caller, block);
	cpu->node->whole_runs[phase]++;
	rtnl_visit(cpu->thread, cpu->node);
}

static FILE *open_in_folder(const char *name, const char *mode)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return fopen(path, mode);
}

/* The lab has copied its symbols out before its first operation. */
static void learn_rtnl(uint64_t address)
{
	FILE *kallsyms = open_in_folder("kallsyms", "r");

	seeks_rtnl = false;
	if (!kallsyms)
		return;
	if (rtnl_find_unlocking(kallsyms))
		rtnl = address;
	fclose(kallsyms);
}

/* Asking QEMU about each access would take two calls, and there are only a few kinds. */
static const struct access_kind *kind_of(uint32_t access)
{
	static struct access_kind known[1 << ACCESS_BITS];
	struct access_kind *kind = &known[access * 0x9e3779b1 >> (32 - ACCESS_BITS)];

	if (kind->access != access || !kind->size) {
		kind->access = access;
		kind->size = 1 << qemu_plugin_mem_size_shift(access);
		kind->is_store = qemu_plugin_mem_is_store(access);
	}
	return kind;
}

/* QEMU may show an atomic operation as a load and a store. A CPU asks for its line only once. */
static void model_access(unsigned int number, const struct instruction *instruction,
			 const struct access_kind *kind, uint64_t address)
{
	static int64_t uncounted[COUNTERS];
	struct node *node = cpus[number].node;
	const struct access *rival;
	struct access access = {
		instruction->address, address, instruction->displacement,
		kind->size, instruction->is_atomic || kind->is_store,
	};

	rival = caches_access(number, &access, node ? node->counts[phase] : uncounted);
	if (node && in_run && phase == COUNTED)
		touches_note(&access, rival);
}

static void on_access(unsigned int cpu, uint32_t access, uint64_t address, void *data)
{
	const struct instruction *instruction = data;

	if (seeks_rtnl && address >= KERNEL_CODE)
		learn_rtnl(address);
	if (address == rtnl && instruction->is_atomic && in_operation) {
		rtnl_touch(cpus[cpu].thread, instruction->block);
		beat();
	}
	if (cpus[cpu].node || cpus[cpu].writes)
		model_access(cpu, instruction, kind_of(access), address);
}

/*
 * For the accesses of a call or a return. An interrupt's entry moves its own
 * return address, and so leaves a frame that only the iret ends. The first
 * access of an iret is to the stack, and the later ones may be anywhere.
 */
static void on_frame(unsigned int number, uint32_t access, uint64_t address, void *data)
{
	struct cpu *cpu = &cpus[number];
	const struct instruction *instruction = data;
	const struct block *block = instruction->block;

	on_access(number, access, address, data);
	if (!in_operation)
		return;
	if (block->ending == RETURNS || cpu->ending == ENDS_INTERRUPT) {
		cpu->caller = threads_return(address);
		cpu->thread = address >> STACK_SHIFT;
		cpu->ending = GOES_ON;
	} else if (block->ending == CALLS && kind_of(access)->is_store) {
		cpu->caller = threads_call(address, block);
		cpu->thread = address >> STACK_SHIFT;
	}
}

/*
 * A reset has QEMU translate all code again, this time with the calls that count.
 * They then stay: QEMU 7.2 would follow a stale pointer after a second reset.
 */
static void begin(bool operation)
{
	caches_clear();
	branches_clear();
	threads_clear();
	memset(cpus, 0, sizeof(cpus));
	memset(batches, 0, sizeof(batches));
	phase = operation ? COUNTED : EMPTY;
	in_operation = operation;
	in_run = !operation;
	if (!armed)
		qemu_plugin_reset(plugin, watch, NULL);
	armed = true;
}

static void end(void)
{
	struct rtnl_span slowest = rtnl_clear();
	uint64_t header[] = {
		in_operation, batches[EMPTY], batches[COUNTED], rtnl != 0,
		slowest.instructions, slowest.halts,
	};

	fwrite(header, sizeof(header), 1, out);
	stacks_write_and_clear(out);
	touches_write_and_clear(out);
	fflush(out);
	memset(cpus, 0, sizeof(cpus));
	in_run = false;
	in_operation = false;
	executed = 0;
	report_progress();
}

static void on_mark(unsigned int number, void *data)
{
	struct cpu *cpu = &cpus[number];
	const struct mark *mark = data;

	beat();
	if (mark->which == KB_MARK_BEGIN || mark->which == KB_MARK_OPEN) {
		begin(mark->which == KB_MARK_OPEN);
	} else if (mark->which == KB_MARK_CLOSE) {
		end();
	} else if (mark->which == KB_MARK_RTNL) {
		seeks_rtnl = !rtnl;
	} else if (!in_run) {
		return;
	} else if (mark->which == KB_MARK_END) {
		end();
	} else if (mark->which == KB_MARK_START) {
		batches[phase]++;
		enter(cpu, NULL, mark->block);
		cpu->node->counts[phase][INSTRUCTIONS] += mark->instructions_left;
	} else if (mark->which == KB_MARK_STOP) {
		if (cpu->node)
			cpu->node->counts[phase][INSTRUCTIONS] -= mark->instructions_left;
		cpu->node = NULL;
	} else if (mark->which == KB_MARK_WRITE || mark->which == KB_MARK_WRITTEN) {
		cpu->writes = mark->which == KB_MARK_WRITE;
	} else {
		phase = mark->which == KB_MARK_WARM ? WARM : COUNTED;
	}
}

/* For the life of a translation, whose end QEMU does not announce. */
static void *kept(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		abort();
	return memory;
}

static void on_translation(QEMU_TRANSLATION_PARAMS)
{
	int i, count = qemu_plugin_tb_n_insns(translated);
	uint64_t address = qemu_plugin_tb_vaddr(translated);
	uint8_t bytes[MAX_INSN_BYTES];
	struct instruction *instructions = NULL;
	struct block *block = NULL;

	if (address < KERNEL_CODE)
		return;
	if (armed) {
		block = kept(sizeof(*block) + count + 1);
		instructions = kept(count * sizeof(*instructions));
		block->address = address;
		block->end = address;
		qemu_plugin_register_vcpu_tb_exec_cb(translated, on_block, QEMU_NO_REGS, block);
	}
	for (i = 0; i < count; i++) {
		struct qemu_insn *insn = qemu_plugin_tb_get_insn(translated, i);
		size_t size = qemu_plugin_insn_size(insn);
		enum kb_mark which;

		read_insn(insn, bytes);
		if (armed && i && i == count - 1 && -block->end % PAGE_BYTES < MAX_INSN_BYTES &&
		    !blocks_repeats(bytes))
			block->at_edge = block->end;
		if (armed) {
			instructions[i].block = block;
			instructions[i].address = block->end;
			instructions[i].displacement = blocks_displacement(bytes);
			instructions[i].is_atomic = blocks_append(block, bytes, size) == ATOMICS;
		}
		if (!memcmp(bytes, SYSRET, strlen(SYSRET)))
			qemu_plugin_register_vcpu_insn_exec_cb(insn, on_sysret, QEMU_NO_REGS, NULL);
		if (armed && bytes[0] == HLT)
			qemu_plugin_register_vcpu_insn_exec_cb(insn, on_halt, QEMU_NO_REGS, NULL);
		which = mark_in(bytes);
		if (armed ? which != KB_MARKS : which == KB_MARK_BEGIN || which == KB_MARK_OPEN) {
			struct mark *mark = kept(sizeof(*mark));

			*mark = (struct mark){ which, block, count - i - 1 };
			qemu_plugin_register_vcpu_insn_exec_cb(insn, on_mark, QEMU_NO_REGS, mark);
		} else if (armed) {
			bool frame = block->ending != GOES_ON;

			qemu_plugin_register_vcpu_mem_cb(insn, frame ? on_frame : on_access,
							 QEMU_NO_REGS, QEMU_LOADS_AND_STORES,
							 &instructions[i]);
		}
	}
}

static void watch(QEMU_RESET_PARAMS)
{
	qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation, NULL);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	int i;

	if (!argc || strncmp(argv[0], "out=", 4))
		return -1;
	for (i = 1; i < argc; i++) {
		profiles |= !strcmp(argv[i], "profile=on");
		armed |= !strcmp(argv[i], "armed=on");
	}
	folder = strdup(argv[0] + 4);
	out = open_in_folder("counts", "w");
	progress = open_in_folder("progress", "w");
	pulse = open_in_folder("pulse", "w");
	plugin = id;
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation, NULL);
	return out && progress && pulse ? 0 : -1;
}
