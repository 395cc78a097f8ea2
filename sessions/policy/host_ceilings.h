#pragma once

#include "sessions/policy/limits.h"

/* Raises the ceilings on memory, CPUs, processes and disk to what this host has. The disk is the
 * one that holds `state_dir`, which need not exist yet. */
void host_ceilings_raise(struct limits *ceilings, const char *state_dir);
