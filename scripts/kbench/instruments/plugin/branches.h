/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef KBENCH_BRANCHES_H
#define KBENCH_BRANCHES_H

#include <stdbool.h>
#include <stdint.h>

struct branch;

struct branch *branches_find(uint64_t address);
/* Returns whether the predictor had expected the other way. */
bool branches_learn(struct branch *branch, bool taken);
void branches_clear(void);

#endif /* KBENCH_BRANCHES_H */
