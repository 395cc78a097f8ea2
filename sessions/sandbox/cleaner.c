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
#include "sessions/store/public.h"
#include "sessions/workspace/public.h"

enum {
    THREADS = 2,
    JAIL_END_TIMEOUT_MS = 30 * 1000
};

struct job {
    LIST_ENTRY(job) entry;
    const struct cleaner_plan *plan;
    char *id;
    int init_pidfd;
    bool with_cgroups;
    bool with_workspace;
};

struct cleaner {
    struct cleaner_plan plan;
    struct workers *workers;
    LIST_HEAD(, job) jobs;
};

/* A snapshot's views have layers. */
static bool remove_saved(const struct state_dir *state, const char *id, struct error *err)
{
    AUTO_FREE char *views = alloc_format("%s/files/views", id);
    bool had_views = faccessat(state->saved_fd, views, F_OK, 0) == 0;
    bool is_gone = tree_remove(state->saved_fd, id, err);

    if (had_views)
        layers_sweep(state);
    return is_gone;
}

static void perform(void *context)
{
    const struct job *job = context;
    bool has_ended = child_await(job->init_pidfd, JAIL_END_TIMEOUT_MS);
    struct error err;

    if (job->with_cgroups)
        host_limits_clear_session(job->plan->host_limits, job->id);
    if (!job->with_workspace)
        return;
    if (!remove_saved(job->plan->state, job->id, &err))
        log_warning(job->id, "%s", err.message);
    if (!has_ended)
        log_warning(job->id, "the jail will not end, so its workspace is left in place");
    else if (!session_files_remove(job->plan->state, job->id, &err))
        log_warning(job->id, "%s", err.message);
}

static void on_done(void *context)
{
    struct job *job = context;

    LIST_REMOVE(job, entry);
    fd_close(&job->init_pidfd);
    free(job->id);
    free(job);
}

static void begin(struct cleaner *cleaner, const char *id, struct job wanted)
{
    struct job *job = alloc_zeroed(sizeof(*job));

    *job = wanted;
    job->plan = &cleaner->plan;
    job->id = alloc_string(id);
    LIST_INSERT_HEAD(&cleaner->jobs, job, entry);
    workers_run(cleaner->workers, perform, on_done, job);
}

void cleaner_clear_session(struct cleaner *cleaner, const char *id, int init_pidfd,
                           bool with_workspace)
{
    begin(cleaner, id,
          (struct job){
              .init_pidfd = init_pidfd, .with_cgroups = true, .with_workspace = with_workspace});
}

void cleaner_clear_workspace(struct cleaner *cleaner, const char *id)
{
    begin(cleaner, id, (struct job){.init_pidfd = -1, .with_workspace = true});
}

bool cleaner_is_clearing(const struct cleaner *cleaner, const char *id)
{
    const struct job *job;

    LIST_FOREACH (job, &cleaner->jobs, entry) {
        if (strcmp(job->id, id) == 0)
            return true;
    }
    return false;
}

/* A socket is what shows that a session was running. */
static void clear_socket(struct cleaner *cleaner, const char *name)
{
    AUTO_FREE char *id = alloc_substring(name, strcspn(name, "."));
    const struct lineage *lineage = lineage_find(cleaner->plan.lineages, id);

    if (!uuid_is_valid(id) || (lineage && lineage->is_running))
        return;
    unlinkat(cleaner->plan.state->run_fd, name, 0);
    if (!lineage)
        cleaner_clear_session(cleaner, id, -1, false);
}

/* A workspace goes only if the store says that its session was deleted. One that the store has
 * never heard of may be all that is left after the store was lost; if it is empty, it was a
 * spare's. */
static void clear_workspace(struct cleaner *cleaner, const char *name)
{
    AUTO_ROWS struct rows rows = store_read(
        cleaner->plan.store, SQL("SELECT deleted FROM sessions WHERE id = ?", SQL_TEXT(name)));
    bool is_known = rows_next(&rows);

    if (is_known && rows_int(&rows, 0) && lineage_find(cleaner->plan.lineages, name))
        cleaner_clear_workspace(cleaner, name); /* its forks need its cgroups, and its init */
    else if (is_known && rows_int(&rows, 0))
        cleaner_clear_session(cleaner, name, -1, true);
    else if (!is_known && uuid_is_valid(name))
        unlinkat(cleaner->plan.state->workspaces_fd, name, AT_REMOVEDIR);
}

static void clear_each(struct cleaner *cleaner, int directory_fd,
                       void (*clear)(struct cleaner *cleaner, const char *name))
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(directory_fd, ".", &entries, NULL, NULL);

    for (int i = 0; i < count; i++) {
        clear(cleaner, entries[i]->d_name);
        free(entries[i]);
    }
}

/* A cgroup can outlast its session's socket and workspace, and a spare has no row either. */
static void clear_cgroups(struct cleaner *cleaner)
{
    AUTO_STRINGS struct string_list names = {0};

    host_limits_list_cgroups(cleaner->plan.host_limits, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *id = names.items[i];

        if (uuid_is_valid(id) && !lineage_find(cleaner->plan.lineages, id) &&
            !cleaner_is_clearing(cleaner, id))
            cleaner_clear_session(cleaner, id, -1, false);
    }
}

/* For a session that has no workspace of its own to be found by. */
static void clear_other_files(struct cleaner *cleaner, const char *name)
{
    if (faccessat(cleaner->plan.state->workspaces_fd, name, F_OK, 0) < 0)
        clear_workspace(cleaner, name);
}

static void clear_part(struct cleaner *cleaner, const char *part)
{
    AUTO_FREE char *path = alloc_format("%s/%s", cleaner->plan.state->path, part);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    clear_each(cleaner, fd, clear_other_files);
}

void cleaner_sweep(struct cleaner *cleaner)
{
    clear_each(cleaner, cleaner->plan.state->run_fd, clear_socket);
    clear_part(cleaner, "views");
    clear_part(cleaner, "saved");
    clear_part(cleaner, "overlays");
    clear_each(cleaner, cleaner->plan.state->workspaces_fd, clear_workspace);
    clear_cgroups(cleaner);
}

struct cleaner *cleaner_new(struct event_base *loop, const struct cleaner_plan *plan,
                            struct error *err)
{
    struct workers *workers = workers_new(loop, THREADS, err);

    if (!workers)
        return NULL;

    struct cleaner *cleaner = alloc_zeroed(sizeof(*cleaner));
    cleaner->plan = *plan;
    cleaner->workers = workers;
    return cleaner;
}

void cleaner_free(struct cleaner *cleaner)
{
    if (!cleaner)
        return;

    /* A jail cannot end before its processes are reaped. One on its way in from a template is the
     * gateway's child, and the loop that would reap it has stopped. */
    struct sigaction usual;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_IGN}, &usual);
    child_reap();
    workers_free(cleaner->workers);
    sigaction(SIGCHLD, &usual, NULL);
    free(cleaner);
}
