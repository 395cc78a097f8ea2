#pragma once

#include "sessions/store/public.h"

/* A fork's cell shows the outputs of its parent's execution, up to the last that was there at the
 * fork: cells.shared_until. These keep those outputs for it when the parent lets them go. They then
 * hang from an execution with the status "inherited", which belongs to one of the forks, holds
 * nothing else, is never listed, and is deleted with the last cell that shows it.
 *
 * The caller has begun a step of the store. Neither does anything if no cell shares the outputs. */

/* The execution is about to clear outputs, so those that share them get a copy. */
bool sharing_detach(struct store *store, int64_t execution_key, struct error *err);

/* The execution's session is being deleted, so one of those that share it takes it over. */
bool sharing_hand_over(struct store *store, int64_t execution_key, bool *is_kept,
                       struct error *err);
