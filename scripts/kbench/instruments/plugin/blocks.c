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

/* Whether it reaches memory by the stack or as a string, and not only by a ModRM byte. */
static bool has_implicit_operand(const uint8_t *opcode)
{
	return opcode[0] >> 4 == 5 || opcode[0] >> 4 == 0xa || opcode[0] == 0x68 ||
	       opcode[0] == 0x6a || (opcode[0] & 0xfe) == 0x9c || opcode[0] == 0xc9 ||
	       ending_of(opcode) != GOES_ON || (opcode[0] == 0xff && member(opcode) == 6);
}

int32_t blocks_displacement(const uint8_t *bytes)
{
	int32_t displacement = 0;
	int mode, base;

	for (; is_prefix(*bytes); bytes++)
		if ((*bytes & 0xfe) == 0x64)	/* it is in a per-CPU area */
			return NO_DISPLACEMENT;
	if (has_implicit_operand(bytes))
		return NO_DISPLACEMENT;
	bytes += bytes[0] == 0x0f ? 2 : 1;
	mode = *bytes >> 6;
	base = *bytes++ & 7;
	if (base == 4) {	/* a SIB byte follows, which may name an index */
		if ((*bytes >> 3 & 7) != 4)
			return NO_DISPLACEMENT;
		base = *bytes++ & 7;
	}
	if (mode == 3 || (mode == 0 && base == 5))
		return NO_DISPLACEMENT;
	if (mode == 2)
		memcpy(&displacement, bytes, sizeof(displacement));
	return mode == 1 ? (int8_t)*bytes : displacement;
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
