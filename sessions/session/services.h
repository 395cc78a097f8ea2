#pragma once

#include "protocol/base/string_list.h"
#include "sessions/commands/command_table.h"
#include "sessions/executions/pending_writes.h"
#include "sessions/kernel/kernel_set.h"
#include "sessions/notebook/import.h"
#include "sessions/sandbox/host.h"
#include "sessions/session/archive.h"
#include "sessions/session/events.h"
#include "sessions/session/meters.h"
#include "sessions/store/state_dir.h"
#include "sessions/workspace/changes.h"

struct kernel;

/* What all the sessions of one gateway share. */
struct services {
    struct event_base *loop;
    struct state_dir *state;
    struct store *store;
    struct archive *archive;
    struct pending_writes *pending_writes;
    struct importer *importer;
    struct sandbox_host sandboxes;
    struct teardowns *teardowns;
    struct change_hub *changes;
    struct kernel_startup startup;
    struct workspaces *workspaces;
    struct pool *pool;
    struct workers *copiers; /* of files, for forks and checkpoints */
    struct command_tables tables;
    struct meters meters;
    struct session_observers observers;
    struct string_list secrets; /* real paths that no jail may hold */
    int64_t start_timeout_ms;
    struct uuid boot;  /* Linux's id for it; empty unless sessions are noted for adoption */
    int64_t linger_ms; /* how long they wait for the next gateway */
    bool cull_connected;
    bool is_brief; /* see struct manager_options */

    /* Optional; see manager_announce_kernels. */
    void (*on_kernel)(struct kernel *kernel, void *context);
    void *on_kernel_context;
};
