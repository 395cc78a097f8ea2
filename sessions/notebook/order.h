#pragma once

#include "sessions/store/public.h"

/* Cells are ordered by positive positions with gaps between them, so that adding or moving one
 * seldom touches another. Position 0 stands for the start of the notebook. */

#define ORDER_GAP ((int64_t)1 << 32)

/* A free position after the last cell. */
bool order_at_end(struct store *store, int64_t notebook_key, int64_t *position, struct error *err);

/* A free position directly after `before`. Cells that follow may get new ones. */
bool order_after(struct store *store, int64_t notebook_key, int64_t before, int64_t *position,
                 struct error *err);

/* A free position with `index` cells before it, not counting the cell `moving_key`. */
bool order_at_index(struct store *store, int64_t notebook_key, int64_t index, int64_t moving_key,
                    int64_t *position, struct error *err);

/* The keys of up to `limit` cells, in order, from position `first` to `last`. Free `*keys`. */
bool order_list(struct store *store, int64_t notebook_key, int64_t first, int64_t last,
                size_t limit, int64_t **keys, size_t *count, struct error *err);

/* How many cells come before `position`. */
bool order_index_of(struct store *store, int64_t notebook_key, int64_t position, int64_t *index,
                    struct error *err);
