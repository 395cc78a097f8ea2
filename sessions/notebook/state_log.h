#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/string_list.h"
#include "sessions/store/public.h"

/* What made each kernel's variables what they are: the cells that ran, and the restarts and
 * rollbacks that undid some of them. A replay is worked out from it. A kernel goes by the name of
 * its kernelspec, which is all that outlasts a session's stop. */

/* How a cell ran. */
struct state_run {
    double timeout_s;    /* 0 for no limit */
    int64_t failed_line; /* 0 if it ran to its end */
    struct string_list inputs;
    struct string_list env;
    const char *sql; /* see nbformat/sql_options.h; an entry has it in its own `sql` */
};

bool state_log_run(struct store *store, int64_t session_key, const char *kernel,
                   int64_t execution_key, const struct state_run *run, struct error *err);

/* A restart undoes all that came before it, unless a replay is what follows. */
bool state_log_restart(struct store *store, int64_t session_key, const char *kernel,
                       struct error *err);

/* `kernel` is NULL for all. */
bool state_log_replay(struct store *store, int64_t session_key, const char *kernel,
                      struct error *err);

/* Gives the kernel's present state a label that the session has not used before. */
bool state_log_mark(struct store *store, int64_t session_key, const char *kernel, const char *label,
                    struct error *err);

/* The kernel is back in that state. It may be said twice, and an unknown label does nothing. */
bool state_log_return(struct store *store, int64_t session_key, const char *label,
                      struct error *err);

/* Finds the runs that nothing has undone, a little at a time. */
struct state_walk;

/* `only` names one kernel, or is NULL. */
struct state_walk *state_walk_new(struct store *store, int64_t session_key, const char *only,
                                  bool is_for_replay);
void state_walk_free(struct state_walk *walk);

/* Sets `*entry` to the next run's, oldest first, or to 0 if it has none to give yet. */
bool state_walk_next(struct state_walk *walk, int64_t *entry, bool *is_done, struct error *err);

/* Starts as {0}, and owns its members. */
struct state_entry {
    char cell_id[65]; /* empty if the notebook has no such cell any longer */
    char *kernel;     /* as the API names it */
    char *sql;
    struct buffer code;
    struct state_run run;
};

bool state_log_read(struct store *store, int64_t entry, struct state_entry *out, struct error *err);

/* Gives another session the run too, with a copy of its code. Adds that size to `*bytes`. */
bool state_log_copy(struct store *store, int64_t entry, int64_t to_session_key, size_t *bytes,
                    struct error *err);
