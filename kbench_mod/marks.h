/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How the module speaks to kbench's QEMU plugin, which includes this file too.
 * A mark is one no-op instruction with a number in it. With no plugin, that is
 * all that it is.
 */
#ifndef _KBENCH_MARKS_H
#define _KBENCH_MARKS_H

#define KB_MARK_OPCODE	0x00841f0f	/* nopl N(%rax,%rax), of which N follows */
#define KB_MARK_BASE	0x6b624d00

enum kb_mark {
	KB_MARK_BEGIN,	/* a run. Its first batches are empty, and give the overhead */
	KB_MARK_WARM,	/* the batches that follow fill the caches */
	KB_MARK_COUNT,	/* the batches that follow are counted */
	KB_MARK_END,
	KB_MARK_START,	/* the timed region of one batch */
	KB_MARK_STOP,
	KB_MARK_OPEN,	/* an operation on the table, which any thread may work on */
	KB_MARK_CLOSE,
	KB_MARK_RTNL,	/* the next of the kernel's variables to be read is the RTNL mutex */
	KB_MARK_WRITE,	/* this CPU changes the table between two batches, which is not counted */
	KB_MARK_WRITTEN,
	KB_MARKS
};

#define kb_mark(mark) ({								\
	asm volatile(".long %c0, %c1"							\
		     : : "i"(KB_MARK_OPCODE), "i"(KB_MARK_BASE + (mark)) : "memory");	\
})

#endif /* _KBENCH_MARKS_H */
