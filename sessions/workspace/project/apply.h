#pragma once

#include "sessions/workspace/project/survey.h"

/* Writes a survey's changes to the host: all of them, or none. These block. */
struct apply;

/* Copies the changed files out of the jail's reach, so that what is checked is what is written.
 * It leaves `reserve_bytes` of the disk free. Both arguments must outlive the result. */
struct apply *apply_prepare(const struct state_dir *state, const struct survey *survey,
                            int64_t reserve_bytes, struct error *err);

/* Afterwards the views' bases have the changes too, so they are no longer listed. Only one apply
 * runs at a time. */
bool apply_run(struct apply *apply, struct error *err);

/* Accepts NULL. */
void apply_free(struct apply *apply);

/* Undoes those that a killed gateway left half done. Call it before any begins. */
void apply_recover(const char *state_path);
