#pragma once

#include "protocol/base/error.h"

/* The directory in which one gateway keeps its sessions:
 *
 *   lock            held for as long as the gateway runs
 *   store.db        sessions, cells and outputs; see store/schema.c
 *   secrets.key     for what is encrypted there; see store/vault.h
 *   gpus.json       who has which GPU; see session/gpus.h
 *   run/ID.sock     where a session's shim listens
 *   workspaces/ID/  a session's own files
 *   saved/ID/       the variables of a sleeping session or a snapshot
 *   checkpoints/    a copy of the files for each checkpoint of a running session
 *   cache/server/   environments; see environment/cache.h. Local commands share cache/local/.
 *   views/ID/       a session's copies of `cow` mounts; see workspace/views.h
 *   layers/         files that sessions and checkpoints share; see workspace/frozen.h
 *   overlays/ID/    what a session has changed of those; see workspace/overlays.h
 *   named/OWNER/    workspaces that outlive their sessions
 */
struct state_dir {
    char *path; /* with links resolved */
    int lock_fd;
    int run_fd;
    int workspaces_fd;
    int saved_fd;
};

/* Creates it if need be. Fails if another gateway has it. */
struct state_dir *state_dir_open(const char *path, struct error *err);
void state_dir_close(struct state_dir *state);
