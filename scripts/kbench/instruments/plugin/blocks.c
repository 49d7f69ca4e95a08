// SPDX-License-Identifier: GPL-2.0-only
/* Decoding as much of an x86-64 instruction as the counts need. */

#include <string.h>

#include "blocks.h"

/* The middle field of the byte after the opcode, which tells a group's members apart. */
static int member(const uint8_t *opcode)
{
	return opcode[1] >> 3 & 7;
}

static enum counter kind_of(const uint8_t *opcode, bool locked)
{
	/* xchg with memory is locked without saying so. */
	if (locked || ((opcode[0] & 0xfe) == 0x86 && opcode[1] < 0xc0))
		return ATOMICS;
	if (opcode[0] == 0x0f && opcode[1] == 0xae && opcode[2] >= 0xe8)
		return FENCES;
	if ((opcode[0] & 0xfe) == 0xf6 && member(opcode) >= 6)
		return DIVISIONS;
	/* A tail call through a pointer is a jump. */
	if (opcode[0] == 0xff && (member(opcode) == 2 || member(opcode) == 4))
		return INDIRECT_CALLS;
	return INSTRUCTIONS;
}

static enum ending ending_of(const uint8_t *opcode)
{
	if (opcode[0] == 0xe8 || (opcode[0] == 0xff && member(opcode) == 2))
		return CALLS;
	if ((opcode[0] & 0xfe) == 0xc2)
		return RETURNS;
	return opcode[0] == 0xcf ? ENDS_INTERRUPT : GOES_ON;
}

static bool is_prefix(uint8_t byte)
{
	static const char prefixes[] = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3";

	return byte && (strchr(prefixes, byte) || byte >> 4 == 4);
}

bool blocks_repeats(const uint8_t *bytes)
{
	bool rep = false;

	for (; is_prefix(*bytes); bytes++)
		rep |= (*bytes & 0xfe) == 0xf2;
	return rep && *bytes >= 0xa4 && *bytes <= 0xaf;
}

enum counter blocks_append(struct block *block, const uint8_t *bytes, size_t size)
{
	bool locked = false;

	for (; is_prefix(*bytes); bytes++)
		locked |= *bytes == 0xf0;
	/* mov %reg,(%rsp) */
	if (block->end == block->address)
		block->replaces_return = bytes[0] == 0x89 && (bytes[1] & 0xc7) == 4 &&
					 bytes[2] == 0x24;
	block->end += size;
	block->sizes[block->counts[INSTRUCTIONS]++] = "0123456789abcdef"[size & 15];
	block->ending = ending_of(bytes);
	if (bytes[0] >> 4 == 7 || (bytes[0] == 0x0f && bytes[1] >> 4 == 8))
		block->branch = branches_find(block->end);
	block->last = kind_of(bytes, locked);
	if (block->last != INSTRUCTIONS)
		block->counts[block->last]++;
	return block->last;
}
