#pragma once

#include "sessions/session/move/moves.h"

/* One run of cellblock-tarball: see protocol/ipc/tarball.h. */
struct packer {
    int pidfd;
    int stream; /* does not block */
    int verdict;
};

#define PACKER_NONE ((struct packer){-1, -1, -1})

bool packer_start(struct packer *packer, const struct string_list *arguments, struct error *err);

/* It gives its verdict once. */
enum move_progress packer_poll(struct packer *packer, struct error *err);

/* Kills it, and waits for that. It suits any thread. */
void packer_close(struct packer *packer);
