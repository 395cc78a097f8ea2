#include "gateway/client/job.h"

#include <errno.h>
#include <stdlib.h>

#include "gateway/client/console.h"
#include "gateway/client/creation.h"
#include "gateway/client/interrupts.h"
#include "gateway/client/listing.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

bool job_connect(struct job *job, const struct job_options *options, struct error *err)
{
    AUTO_STRINGS struct string_list argv = {0};

    job->options = options;
    interrupts_catch();
    if (job_options_use_server(options))
        return server_choose(&job->server, &options->server, err);
    job_options_write_argv(options, &argv);
    return server_start(&job->server, &argv, err);
}

static char *create_session(struct job *job, const char *kernel, const char *label,
                            struct error *err)
{
    AUTO_JSON json_t *body = job_options_session_body(job->options);

    if (kernel)
        json_object_set_new(body, "kernel", json_lossy_string(kernel));
    json_object_set_new(body, "metadata", json_pack("{so}", "name", json_lossy_string(label)));

    AUTO_JSON json_t *model = creation_request(job->server.api, body, job->options->is_quiet, err);
    const char *id = json_string_value(json_object_get(model, "id"));

    if (model && !id)
        error_set(err, ERROR_FAILED, "%s gave no session", job->server.address.name);
    return alloc_string(id);
}

/* The user may not know that a folder is being mounted. */
static bool advise_on_folder(const struct job *job, struct error *err)
{
    const struct error cause = *err;

    if (job->server.pid > 0 && job->options->folder && strstr(cause.message, job->options->folder))
        error_set(err, cause.kind, "%s; try --files ro, or --files none", cause.message);
    return false;
}

bool job_open_session(struct job *job, const char *kernel, const char *label, struct error *err)
{
    const char *named = job->options->session;

    job->id = named ? listing_resolve(job->server.api, named, err)
                    : create_session(job, kernel, label, err);
    if (!job->id)
        return advise_on_folder(job, err);
    job->path = listing_path(job->id);
    if (job->options->keeps_session && !named)
        console_say("session %s", job->id);
    return true;
}

static void stop_session(const struct job *job)
{
    AUTO_FREE char *path = alloc_format("%s/stop", job->path);
    AUTO_JSON json_t *body = json_pack("{sb}", "delete_if_empty", true);
    struct error err;
    AUTO_JSON json_t *reply = api_json(job->server.api, "POST", path, body, &err);

    if (!reply && err.kind != ERROR_NOT_FOUND)
        console_say("session %s is left running on the server: %s", job->id, err.message);
    else if (json_object_get(reply, "id"))
        console_say("session %s has stopped, and its files stay on the server", job->id);
}

void job_close(struct job *job)
{
    /* A private gateway clears up after itself. */
    if (job->path && job->server.pid == 0 && !job->options->keeps_session && !job->options->session)
        stop_session(job);
    server_close(&job->server);
    free(job->path);
    free(job->id);
}

int job_fail(const struct error *err)
{
    /* Whoever closed the pipe, such as head, has seen enough. */
    if (err->errnum != EPIPE)
        console_say("%s", err->message);
    return EXIT_NOT_RUN;
}
