#include "sessions/janitor.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/log.h"
#include "protocol/base/tree.h"
#include "protocol/base/uuid.h"
#include "sessions/child.h"

enum {
    JAIL_END_TIMEOUT_MS = 30 * 1000
};

struct chore {
    const struct state_dir *state;
    struct budgets *budgets;
    char *id;
    int init_pidfd;
};

static void perform(void *context)
{
    struct chore *chore = context;
    AUTO_FREE char *socket_name = alloc_format("%s.sock", chore->id);
    struct error err;

    unlinkat(chore->state->run_fd, socket_name, 0);

    bool has_ended = child_await(chore->init_pidfd, JAIL_END_TIMEOUT_MS);
    budgets_clear_session(chore->budgets, chore->id);
    if (!has_ended)
        log_warning(chore->id, "the jail will not end, so its workspace is left in place");
    else if (!tree_remove(chore->state->workspaces_fd, chore->id, &err))
        log_warning(chore->id, "%s", err.message);
    fd_close(&chore->init_pidfd);
    free(chore->id);
    free(chore);
}

void janitor_clear_session(struct services *services, const char *id, int init_pidfd)
{
    struct chore *chore = alloc_zeroed(sizeof(*chore));

    *chore = (struct chore){services->state, services->budgets, alloc_string(id), init_pidfd};
    workers_run(services->janitor, perform, NULL, chore);
}

void janitor_clear_leftovers(struct services *services)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(services->state->workspaces_fd, ".", &entries, NULL, NULL);

    for (int i = 0; i < count; i++) {
        if (uuid_is_valid(entries[i]->d_name))
            janitor_clear_session(services, entries[i]->d_name, -1);
        free(entries[i]);
    }
}
