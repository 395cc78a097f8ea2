#include "sessions/sandbox/cleaner.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/log.h"
#include "protocol/base/tree.h"
#include "protocol/base/worker.h"
#include "sessions/session/services.h"
#include "sessions/store/record.h"

enum {
    THREADS = 2,
    JAIL_END_TIMEOUT_MS = 30 * 1000
};

struct chore {
    LIST_ENTRY(chore) entry;
    const struct services *services;
    char *id;
    int init_pidfd;
    bool with_cgroups;
    bool with_workspace;
};

struct janitor {
    struct services *services;
    struct workers *workers;
    LIST_HEAD(, chore) chores;
};

static void perform(void *context)
{
    const struct chore *chore = context;
    bool has_ended = child_await(chore->init_pidfd, JAIL_END_TIMEOUT_MS);
    struct error err;

    if (chore->with_cgroups)
        budgets_clear_session(chore->services->budgets, chore->id);
    if (!chore->with_workspace)
        return;
    if (!has_ended)
        log_warning(chore->id, "the jail will not end, so its workspace is left in place");
    else if (!tree_remove(chore->services->state->workspaces_fd, chore->id, &err))
        log_warning(chore->id, "%s", err.message);
}

static void on_done(void *context)
{
    struct chore *chore = context;

    LIST_REMOVE(chore, entry);
    fd_close(&chore->init_pidfd);
    free(chore->id);
    free(chore);
}

static void begin(struct janitor *janitor, const char *id, struct chore plan)
{
    struct chore *chore = alloc_zeroed(sizeof(*chore));

    *chore = plan;
    chore->services = janitor->services;
    chore->id = alloc_string(id);
    LIST_INSERT_HEAD(&janitor->chores, chore, entry);
    workers_run(janitor->workers, perform, on_done, chore);
}

void janitor_clear_session(struct janitor *janitor, const char *id, int init_pidfd,
                           bool with_workspace)
{
    begin(janitor, id,
          (struct chore){
              .init_pidfd = init_pidfd, .with_cgroups = true, .with_workspace = with_workspace});
}

void janitor_clear_workspace(struct janitor *janitor, const char *id)
{
    begin(janitor, id, (struct chore){.init_pidfd = -1, .with_workspace = true});
}

bool janitor_is_clearing(const struct janitor *janitor, const char *id)
{
    const struct chore *chore;

    LIST_FOREACH (chore, &janitor->chores, entry) {
        if (strcmp(chore->id, id) == 0)
            return true;
    }
    return false;
}

/* A socket is what shows that a session was running. */
static void clear_socket(struct janitor *janitor, const char *name)
{
    AUTO_FREE char *id = alloc_substring(name, strcspn(name, "."));
    const struct lineage *lineage = lineage_find(&janitor->services->lineages, id);

    if (!uuid_is_valid(id) || (lineage && lineage->is_running))
        return;
    unlinkat(janitor->services->state->run_fd, name, 0);
    if (!lineage)
        janitor_clear_session(janitor, id, -1, false);
}

/* A workspace goes only if the store says that its session was deleted. One that the store has
 * never heard of may be all that is left after the store was lost; if it is empty, it was a
 * spare's. */
static void clear_workspace(struct janitor *janitor, const char *name)
{
    AUTO_ROWS struct rows rows = store_read(
        janitor->services->store, SQL("SELECT deleted FROM sessions WHERE id = ?", SQL_TEXT(name)));
    bool is_known = rows_next(&rows);

    if (is_known && rows_int(&rows, 0) && lineage_find(&janitor->services->lineages, name))
        janitor_clear_workspace(janitor, name); /* its forks need its cgroups, and its init */
    else if (is_known && rows_int(&rows, 0))
        janitor_clear_session(janitor, name, -1, true);
    else if (!is_known && uuid_is_valid(name))
        unlinkat(janitor->services->state->workspaces_fd, name, AT_REMOVEDIR);
}

static void clear_each(struct janitor *janitor, int directory_fd,
                       void (*clear)(struct janitor *janitor, const char *name))
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(directory_fd, ".", &entries, NULL, NULL);

    for (int i = 0; i < count; i++) {
        clear(janitor, entries[i]->d_name);
        free(entries[i]);
    }
}

/* A cgroup can outlast its session's socket and workspace, and a spare has no row either. */
static void clear_cgroups(struct janitor *janitor)
{
    AUTO_STRINGS struct string_list names = {0};

    budgets_list_cgroups(janitor->services->budgets, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *id = names.items[i];

        if (uuid_is_valid(id) && !lineage_find(&janitor->services->lineages, id) &&
            !janitor_is_clearing(janitor, id))
            janitor_clear_session(janitor, id, -1, false);
    }
}

void janitor_sweep(struct janitor *janitor)
{
    clear_each(janitor, janitor->services->state->run_fd, clear_socket);
    clear_each(janitor, janitor->services->state->workspaces_fd, clear_workspace);
    clear_cgroups(janitor);
}

struct janitor *janitor_new(struct services *services, struct error *err)
{
    struct workers *workers = workers_new(services->loop, THREADS, err);

    if (!workers)
        return NULL;

    struct janitor *janitor = alloc_zeroed(sizeof(*janitor));
    janitor->services = services;
    janitor->workers = workers;
    return janitor;
}

void janitor_free(struct janitor *janitor)
{
    if (!janitor)
        return;

    /* A jail cannot end before its processes are reaped. One on its way in from a template is the
     * gateway's child, and the loop that would reap it has stopped. */
    struct sigaction usual;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_IGN}, &usual);
    child_reap();
    workers_free(janitor->workers);
    sigaction(SIGCHLD, &usual, NULL);
    free(janitor);
}
