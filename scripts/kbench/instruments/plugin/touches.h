/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef KBENCH_TOUCHES_H
#define KBENCH_TOUCHES_H

#include <stdio.h>

#include "caches.h"

/* @rival is what another CPU last did to the line that @access took from it, or NULL. */
void touches_note(const struct access *access, const struct access *rival);
void touches_write_and_clear(FILE *out);

#endif /* KBENCH_TOUCHES_H */
