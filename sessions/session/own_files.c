#include "sessions/session/own_files.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/worker.h"
#include "sessions/session/private.h"

struct own_files {
    struct session *session;
    struct tree_history *history;
    char *saved; /* the folder that the session starts from, or NULL */
    struct fetch *fetch;
};

/* It outlives a session that ends meanwhile. */
struct fetch {
    struct manager *manager;
    struct own_files *files; /* NULL once that has gone */
    bool is_deleted;
    struct filling filling;
    struct copy_tree copy_tree;
    struct hold *hold;
    bool has_failed;
    struct error failure;
};

static void release_history(void *history)
{
    tree_history_release(history);
}

static void let_go(struct manager *manager, struct tree_history *history)
{
    if (history && !tree_history_try_release(history))
        workers_run_for(manager->copiers, "", release_history, NULL, history);
}

static struct views views_of_session(const struct session *session)
{
    return views_of(session->manager->state, session_id(session), &session->profile->mounts);
}

struct filling own_files_plan_filling(const struct session *session)
{
    struct filling filling = {.sharing = &session->manager->sharing,
                              .to = session_files_of(session->manager->state, &session->record),
                              .views = views_of_session(session),
                              .host_id = sandbox_jail(session->sandbox)->host_id};

    filling.to.history = tree_history_retain(session->files->history);
    return filling;
}

void own_files_end_filling(struct manager *manager, struct filling *filling)
{
    let_go(manager, TAKE(filling->to.history));
    filling_clear(filling);
}

static void fill(void *context)
{
    struct fetch *fetch = context;

    fetch->has_failed = !session_files_fill(&fetch->filling, &fetch->copy_tree, &fetch->failure);
}

static void on_filled(void *context)
{
    AUTO_FREE struct fetch *fetch = context;

    hold_free(fetch->hold);
    if (fetch->is_deleted)
        cleaner_clear_workspace(fetch->manager->sandboxes.cleaner,
                                fetch->filling.to.session_id.text);
    own_files_end_filling(fetch->manager, &fetch->filling);
    if (!fetch->files)
        return;
    fetch->files->fetch = NULL;
    sandbox_take_files(fetch->files->session->sandbox, fetch->has_failed ? &fetch->failure : NULL);
}

static void begin_fetch(void *context)
{
    struct own_files *files = context;
    struct session *session = files->session;
    struct manager *manager = session->manager;
    struct fetch *fetch = files->fetch = alloc_zeroed(sizeof(*fetch));

    fetch->manager = manager;
    fetch->files = files;
    fetch->filling = own_files_plan_filling(session);
    fetch->filling.is_retry = true;
    if (files->saved)
        fetch->filling.from = session_files_in(files->saved);
    fetch->copy_tree.max_bytes = session->limits.disk_mb * (int64_t)MIB;
    fetch->copy_tree.reserve_bytes = host_limits_reserve_bytes(manager->sandboxes.host_limits);
    if (!session->record.workspace)
        fetch->hold = hold_new(manager->workspaces, fetch->filling.to.workspace);
    workers_run_for(manager->copiers, session_owner(session), fill, on_filled, fetch);
}

bool own_files_make_folders(const struct manager *manager, const char *session_id,
                            const struct profile *profile, struct error *err)
{
    AUTO_VIEWS struct views views = views_of(manager->state, session_id, &profile->mounts);

    for (size_t i = 0; i < views.count; i++) {
        if (!file_make_directories(views.items[i].files, 0700, err))
            return false;
    }
    return true;
}

static bool lacks_a_view(const struct session *session)
{
    AUTO_VIEWS struct views views = views_of_session(session);

    for (size_t i = 0; i < views.count; i++) {
        if (!view_is_taken(&views.items[i]))
            return true;
    }
    return false;
}

struct own_files *own_files_new(struct session *session, const struct session_request *request)
{
    struct manager *manager = session->manager;
    struct own_files *files = alloc_zeroed(sizeof(*files));

    files->session = session;
    files->history = tree_history_new(manager->state, &manager->sharing.trackers);
    files->saved = alloc_string(request->files_from);
    if (!request->parent && (files->saved || lacks_a_view(session)))
        sandbox_await_files(session->sandbox, begin_fetch, files);
    return files;
}

void own_files_free(struct own_files *files)
{
    if (files->fetch) {
        files->fetch->files = NULL;
        files->fetch->is_deleted = files->session->fate == TEARDOWN_DELETED;
        files->fetch->copy_tree.is_cancelled = true;
    }
    let_go(files->session->manager, files->history);
    free(files->saved);
    free(files);
}

void file_source_open(struct file_source *source, const struct session *session)
{
    *source = (struct file_source){
        .manager = session->manager,
        .files = session_files_of(session->manager->state, &session->record),
        .history = tree_history_retain(session->files->history),
        .init = limiter_open_init(sandbox_limiter(session->sandbox)),
    };

    /* Other sessions' jails may have a named workspace mapped. */
    source->files.is_unseen = session->record.workspace != NULL;
}

void file_source_close(struct file_source *source)
{
    if (!source->manager)
        return;
    let_go(source->manager, source->history);
    session_files_clear(&source->files);
    fd_close(&source->init);
}

bool file_source_weigh(struct file_source *source)
{
    source->files.history = source->history;
    if (!session_files_are_large(&source->files))
        source->files.history = NULL;
    return source->files.history != NULL;
}

void file_source_inspect(struct file_source *source)
{
    if (source->files.history && !source->files.is_unseen)
        source->files.is_unseen = limiter_finds_mapped_files(source->init);
}
