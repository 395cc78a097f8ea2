#include "sessions/session/sleep/dump.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/session/private.h"
#include "sessions/session/scratch.h"
#include "sessions/session/sleep/saved.h"

enum {
    /* A file may be larger than the memory that it came from, as when that was mapped. */
    BYTES_PER_MEMORY_BYTE = 2,
    MAX_COMMANDS_LISTED = 20,
};

struct part {
    struct dump *dump;
    json_t *entry; /* in the manifest */
    struct uuid file;
    struct transfer *transfer;
    bool is_short_of_disk; /* it is the disk that sets its limit */
};

struct dump {
    struct dump_plan plan;
    struct manager *manager;
    struct uuid session;
    json_t *manifest;
    struct part parts[CONTROL_MAX_KERNELS];
    struct scratch_job *scratch;
    size_t unfinished;
    bool is_for_another; /* record than the session's */
    bool has_failed;
    struct error failure;
    struct timer *timer;
};

static bool check_kernel(const struct kernel *kernel, struct error *err)
{
    if (!transfer_is_possible(kernel))
        return error_set(err, ERROR_UNSUPPORTED, "only Python's and R's variables can be saved");
    return strcmp(kernel_state(kernel), "busy") != 0 ||
           error_set(err, ERROR_CONFLICT, "its cell would not end");
}

static bool has_state(const struct kernel *kernel)
{
    return strcmp(kernel_state(kernel), "dead") != 0 && kernel_may_have_state(kernel);
}

bool dump_is_possible(const struct session *session, struct error *err)
{
    const struct kernel *kernel;

    for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++) {
        if (has_state(kernel) && !check_kernel(kernel, err))
            return error_wrap(err, "the kernel \"%s\"", kernel_spec(kernel)->name);
    }
    return true;
}

/* Takes over `loss`. */
static void lose(struct dump *dump, json_t *loss)
{
    json_array_append(json_object_get(dump->manifest, "untold"), loss);
    json_array_append_new(json_object_get(dump->manifest, "not_carried"), loss);
}

static void lose_kernel(struct part *part, const struct error *err)
{
    struct dump *dump = part->dump;
    const char *spec = json_string_value(json_object_get(part->entry, "spec"));

    log_info(dump->session.text, "the variables of %s are not saved: %s", spec, err->message);
    lose(dump, json_pack("{ss ss so}", "kind", "variables", "name", spec, "reason",
                         json_lossy_string(err->message)));
    if (!dump->has_failed || dump->failure.kind == ERROR_UNSUPPORTED || err->kind == ERROR_NO_SPACE)
        dump->failure = *err;
    dump->has_failed = true;
}

/* The notice that its next cell would have had must outlast the kernel. */
static void list_death(struct dump *dump, const struct kernel *kernel)
{
    AUTO_FREE char *reason = alloc_format("the kernel had died: %s", kernel_untold_death(kernel));

    lose(dump, json_pack("{ss ss so}", "kind", "variables", "name", kernel_spec(kernel)->name,
                         "reason", json_lossy_string(reason)));
}

static void keep_kernel(struct part *part, const struct transfer_result *result)
{
    json_t *manifest = part->dump->manifest;
    json_int_t before = json_integer_value(json_object_get(manifest, "bytes"));

    json_array_extend(json_object_get(manifest, "not_carried"), result->not_carried);
    if (result->bytes == 0)
        return;
    json_object_set_new(manifest, "bytes", json_integer(before + result->bytes));
    json_object_set_new(part->entry, "file", json_string(part->file.text));
    json_object_set_new(part->entry, "bytes", json_integer(result->bytes));
}

static void on_saved(const struct transfer_result *result, const struct error *err, void *context)
{
    struct part *part = context;
    struct error full;

    part->transfer = NULL;
    error_set(&full, ERROR_NO_SPACE, "the disk is full");
    if (result)
        keep_kernel(part, result);
    else
        lose_kernel(part, err->kind == ERROR_TOO_LARGE && part->is_short_of_disk ? &full : err);
    if (--part->dump->unfinished == 0)
        timer_start(part->dump->timer, 0);
}

static int64_t room_on_disk(const struct manager *manager)
{
    struct statvfs disk;

    if (fstatvfs(manager->state->saved_fd, &disk) < 0)
        return INT64_MAX;
    return MAX((int64_t)(disk.f_bavail * disk.f_frsize) -
                   host_limits_reserve_bytes(manager->sandboxes.host_limits),
               1);
}

static bool save_kernel(struct part *part, const struct session *session, struct kernel *kernel,
                        struct error *err)
{
    const struct dump_plan *plan = &part->dump->plan;
    int64_t most = session->limits.memory_mb * (int64_t)MIB * BYTES_PER_MEMORY_BYTE;
    int64_t room = room_on_disk(session->manager);

    if (!check_kernel(kernel, err))
        return false;
    if (plan->timeout_s <= 0)
        return error_set(err, ERROR_UNAVAILABLE, "no time was left (save_timeout_s)");
    part->file = uuid_new();
    part->is_short_of_disk = room < most;

    AUTO_CLOSE int fd = saved_create_file(session->manager, plan->id, part->file.text, err);
    if (fd < 0)
        return false;
    part->transfer = transfer_save(kernel,
                                   (struct transfer_plan){.fd = fd,
                                                          .max_bytes = MIN(most, room),
                                                          .timeout_s = plan->timeout_s,
                                                          .done = on_saved,
                                                          .context = part},
                                   err);
    part->dump->unfinished += part->transfer != NULL;
    return part->transfer != NULL;
}

static void save_kernels(struct dump *dump, const struct session *session)
{
    json_t *kernels = json_object_get(dump->manifest, "kernels");
    struct kernel *kernel;
    struct error err;

    for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++) {
        const struct launch *launch = kernel_starter(kernel)->launch;
        struct part *part = &dump->parts[i];

        if (kernel_is_leaving(kernel))
            continue;
        part->dump = dump;
        part->entry =
            json_pack("{ss ss ss so}", "id", kernel_id(kernel), "spec", kernel_spec(kernel)->name,
                      "cwd", launch_cwd(launch), "env", string_list_to_json(&launch->own_env));
        json_array_append_new(kernels, part->entry);
        if (has_state(kernel) && !save_kernel(part, session, kernel, &err))
            lose_kernel(part, &err);
        else if (kernel_untold_death(kernel))
            list_death(dump, kernel);
    }
}

static void list_commands(struct dump *dump, const struct session *session)
{
    size_t listed = 0;

    for (const struct command *command = command_after(session->commands, 0);
         command && listed < MAX_COMMANDS_LISTED;
         command = command_after(session->commands, command_state(command)->number)) {
        if (!command_is_running(command))
            continue;
        lose(dump,
             json_pack("{ss ss}", "kind", "command", "name", command_state(command)->id.text));
        listed++;
    }
}

static void list_checkpoints(struct dump *dump, const struct session *session)
{
    const struct checkpoint *each;

    TAILQ_FOREACH (each, &session->checkpoints, entry)
        lose(dump, json_pack("{ss ss}", "kind", "checkpoint", "name", each->name));
}

static void on_packed(const struct scratch_result *result, void *context)
{
    struct dump *dump = context;

    dump->scratch = NULL;
    json_object_set(dump->manifest, "scratch", result->bundle);
    if (result->loss)
        lose(dump, json_incref(result->loss));
    if (result->loss && !result->is_hopeless) {
        dump->has_failed = true;
        error_set(&dump->failure, ERROR_NO_SPACE, "%s could not be packed into the workspace: %s",
                  json_string_value(json_object_get(result->loss, "name")),
                  json_string_value(json_object_get(result->loss, "reason")));
    }
    if (--dump->unfinished == 0)
        timer_start(dump->timer, 0);
}

static void finish(void *context)
{
    struct dump *dump = context;

    dump->plan.done(dump->manifest, dump->has_failed ? &dump->failure : NULL, dump->plan.context);
    dump_cancel(dump);
}

struct dump *dump_start(struct session *session, const struct dump_plan *plan)
{
    struct dump *dump = alloc_zeroed(sizeof(*dump));

    dump->plan = *plan;
    dump->manager = session->manager;
    dump->session = session->record.id;
    dump->is_for_another = strcmp(plan->id, session_id(session)) != 0;
    session->dump = dump;
    dump->timer = timer_new(session->manager->loop, finish, dump);
    dump->manifest = json_pack("{si s[] s[] s[]}", "bytes", 0, "not_carried", "untold", "kernels");
    if (!plan->is_only_of_files) {
        save_kernels(dump, session);
        list_commands(dump, session);
        list_checkpoints(dump, session);
    }
    if (scratch_is_kept(session)) {
        dump->scratch = scratch_pack(session, plan->timeout_s, on_packed, dump);
        dump->unfinished++;
    }
    if (dump->unfinished == 0)
        timer_start(dump->timer, 0);
    return dump;
}

void dump_cancel(struct dump *dump)
{
    if (!dump)
        return;

    struct session *session = manager_find_session(dump->manager, dump->session.text);
    if (session && session->dump == dump)
        session->dump = NULL;

    /* One that runs on has no use for its bundle. A snapshot's has yet to be copied. */
    if (session && !session_is_ending(session) && !dump->is_for_another)
        scratch_discard(session, json_object_get(dump->manifest, "scratch"));
    for (size_t i = 0; i < ARRAY_LEN(dump->parts); i++)
        transfer_cancel(dump->parts[i].transfer);
    scratch_cancel(dump->scratch);
    timer_free(dump->timer);
    json_decref(dump->manifest);
    free(dump);
}
