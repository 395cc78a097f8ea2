#pragma once

#include "protocol/ipc/jail_plan.h"

/* Decides how much of the host a jail needs around one file. Paths are absolute and normalized,
 * and the caller frees each `char *`. */

/* The user's home directory, or NULL. Borrowed. */
const char *prefix_home(void);

bool prefix_has(const char *directory, const char *name);

/* `program`, through its real directory if that directory is a link to somewhere else. */
char *prefix_settle(const char *program);

/* The conda environment, venv or interpreter's tree that holds `program`, or NULL. */
char *prefix_of(const char *program);

/* "python3.11" for the interpreter behind `program`, or NULL if it is not Python. */
char *prefix_python_name(const char *program);

/* Adds `path` at its own place and at its real one. Skips what a jail has anyway, and directories
 * that hold far more than an installation, such as a home. */
void prefix_mount(struct jail_mounts *mounts, const char *path);

/* Adds what it takes to run `program`: each link on the way to it, with its prefix, and a venv's
 * base interpreter. */
void prefix_mount_program(struct jail_mounts *mounts, const char *program);
