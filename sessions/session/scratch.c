#include "sessions/session/scratch.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

#include "protocol/base/alloc.h"
#include "protocol/base/embed.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/session/errand.h"
#include "sessions/session/private.h"

extern const char scratch_script[];
EMBED(scratch_script, "kernel-shim/shell/scratch.sh");

enum {
    EXIT_NOTHING = 3,
    UNPACK_TIMEOUT_S = 300,
    UNSEAL_TIMEOUT_MS = 60 * 1000, /* a sandbox that is lost meanwhile tells nobody */
};

struct scratch_job {
    struct session *session; /* NULL once it has ended */
    struct uuid id;
    struct workspace workspace;
    struct session_observer observer;
    json_t *bundle;
    bool is_packing;
    bool has_packed;
    bool is_hopeless;
    struct preparation unsealing;
    struct errand *errand;
    struct timer *timer; /* reports `trouble` */
    char *trouble;
    scratch_done *done;
    void *context;
};

static const char *file_of(const json_t *bundle)
{
    return json_string_value(json_object_get(bundle, "file"));
}

static bool has_layer(const json_t *bundle)
{
    return json_is_true(json_object_get(bundle, "unsealed"));
}

bool scratch_is_kept(const struct session *session)
{
    return sandbox_has_jail(session->sandbox) &&
           (json_is_true(json_object_get(session->record.settings, SCRATCH_SETTING)) ||
            sandbox_is_unsealed(session->sandbox));
}

static void discard(const struct workspace *workspace, const json_t *bundle)
{
    struct file_request request = {.action = FILE_DELETE, .path = file_of(bundle)};

    /* A task's step that has been handed to a thread is taken even so. */
    if (request.path)
        file_task_cancel(file_task_start(workspace, &request, NULL, NULL, &(struct error){0}));
}

void scratch_discard(const struct session *session, const json_t *bundle)
{
    AUTO_WORKSPACE struct workspace workspace =
        workspace_of(session->manager->workspaces, &session->record, NULL);

    discard(&workspace, bundle);
}

void scratch_cancel(struct scratch_job *job)
{
    if (!job)
        return;
    sandbox_cancel(&job->unsealing);
    errand_cancel(job->errand);
    if (job->is_packing && !job->has_packed)
        discard(&job->workspace, job->bundle);
    session_observer_remove(&job->observer);
    workspace_clear(&job->workspace);
    timer_free(job->timer);
    json_decref(job->bundle);
    free(job->trouble);
    free(job);
}

/* `trouble` is NULL after a success. */
static void finish(struct scratch_job *job, const char *trouble)
{
    const char *name = has_layer(job->bundle) ? "everything outside " JAIL_HOME : "/tmp";
    AUTO_JSON json_t *bundle = job->has_packed ? json_incref(job->bundle) : NULL;
    AUTO_JSON json_t *loss = trouble ? json_pack("{ss ss so}", "kind", "files", "name", name,
                                                 "reason", json_lossy_string(trouble))
                                     : NULL;
    struct scratch_result result = {bundle, loss, job->is_hopeless};
    scratch_done *done = job->done;
    void *context = job->context;

    if (trouble)
        log_info(job->id.text, "%s is not carried: %s", name, trouble);
    scratch_cancel(job);
    done(&result, context);
}

static void on_timer(void *context)
{
    struct scratch_job *job = context;

    finish(job, job->trouble ?: "the jail was not unsealed in time");
}

static void fail_soon(struct scratch_job *job, const struct error *err)
{
    alloc_replace(&job->trouble, err->message);
    timer_start(job->timer, 0);
}

static void on_script_end(const struct errand_end *end, void *context)
{
    struct scratch_job *job = context;
    bool is_well = end->exit_code == 0 || (job->is_packing && end->exit_code == EXIT_NOTHING);

    job->errand = NULL;
    job->has_packed = job->is_packing && end->exit_code == 0;
    job->is_hopeless = end->exit_code == ERRAND_NEVER_RAN;
    finish(job, is_well ? NULL : end->reason);
}

static void run_script(struct scratch_job *job, double timeout_s)
{
    const char *words[] = {"/bin/sh",
                           "-c",
                           scratch_script,
                           "scratch",
                           job->is_packing ? "pack" : "unpack",
                           file_of(job->bundle) ?: ""};
    AUTO_STRINGS struct string_list argv = {0};
    struct command_request request = {
        .actor = session_owner(job->session),
        .argv = &argv,
        .timeout_s = fmin(fmax(timeout_s, 1), job->session->profile->ceilings.timeout_s)};
    struct error err;

    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        string_list_add(&argv, words[i]);
    job->errand = errand_start(job->session, &request, on_script_end, job, &err);
    if (!job->errand)
        fail_soon(job, &err);
}

static void on_event(const char *id, enum session_event event, void *context)
{
    struct scratch_job *job = context;
    struct error err;

    if (event != SESSION_EVENT_ENDING || strcmp(id, job->id.text) != 0)
        return;
    sandbox_cancel(&job->unsealing);
    errand_cancel(TAKE(job->errand));
    job->session = NULL;
    error_set(&err, ERROR_CONFLICT, "the session ended meanwhile");
    fail_soon(job, &err);
}

/* Takes over `bundle`. */
static struct scratch_job *job_new(struct session *session, json_t *bundle, scratch_done *done,
                                   void *context)
{
    struct scratch_job *job = alloc_zeroed(sizeof(*job));

    *job = (struct scratch_job){
        .session = session,
        .id = session->record.id,
        .workspace = workspace_of(session->manager->workspaces, &session->record, NULL),
        .observer = {.on_event = on_event, .context = job},
        .bundle = bundle,
        .timer = timer_new(session->manager->loop, on_timer, job),
        .done = done,
        .context = context};
    LIST_INSERT_HEAD(&session->manager->observers, &job->observer, entry);
    return job;
}

static double measure_mb(int root, const char *path)
{
    AUTO_CLOSE int fd = openat(root, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statfs use;

    return fstatfs(fd, &use) == 0 && use.f_type == TMPFS_MAGIC
               ? (double)(use.f_blocks - use.f_bfree) * (double)use.f_bsize / (double)MIB
               : 0;
}

/* To write past disk_mb would have the session's processes killed. */
static bool check_room(const struct session *session, struct error *err)
{
    struct system_access access = sandbox_system(session->sandbox);
    AUTO_CLOSE int root = access.open_root ? access.open_root(&access) : -1;
    AUTO_JSON json_t *usage = session_usage(session);
    double needed_mb = measure_mb(root, "tmp") + measure_mb(root, ".");
    double used_mb = json_number_value(json_object_get(usage, "disk_mb"));

    return needed_mb < 1 || used_mb + needed_mb <= (double)session->limits.disk_mb ||
           error_set(err, ERROR_NO_SPACE, "its %.0f MiB do not fit under disk_mb", needed_mb);
}

struct scratch_job *scratch_pack(struct session *session, double timeout_s, scratch_done *done,
                                 void *context)
{
    struct scratch_job *job =
        job_new(session,
                json_pack("{so sb}", "file", json_sprintf(".cellblock-scratch-%s", uuid_new().text),
                          "unsealed", sandbox_is_unsealed(session->sandbox)),
                done, context);
    struct error err;

    job->is_packing = true;
    if (check_room(session, &err))
        run_script(job, timeout_s);
    else
        fail_soon(job, &err);
    return job;
}

static void on_unsealed(const struct error *err, void *context)
{
    struct scratch_job *job = context;

    timer_stop(job->timer);
    if (err)
        fail_soon(job, err);
    else
        run_script(job, UNPACK_TIMEOUT_S);
}

struct scratch_job *scratch_unpack(struct session *session, json_t *bundle, scratch_done *done,
                                   void *context)
{
    struct scratch_job *job = job_new(session, json_incref(bundle), done, context);
    struct error err;

    job->unsealing = (struct preparation){.done = on_unsealed, .context = job};
    if (!has_layer(bundle))
        run_script(job, UNPACK_TIMEOUT_S);
    else if (sandbox_unseal(session->sandbox, &job->unsealing, &err))
        timer_start(job->timer, UNSEAL_TIMEOUT_MS);
    else
        fail_soon(job, &err);
    return job;
}
