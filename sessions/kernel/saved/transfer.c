#include "sessions/kernel/saved/transfer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/timer.h"
#include "sessions/kernel/kernel_state.h"
#include "sessions/kernel/saved/dialect.h"

enum {
    MAX_ANSWER_BYTES = 256 * KIB,
    MAX_LOSSES = 100,
    MAX_NAME_BYTES = 1024,
    MAX_LOAD_DEATHS = 4,
    QUERY_MARGIN_S = 1, /* so that the transfer's own timer is the one that fires */
};

static const char *const loss_kinds[] = {"variable", "setting", "database", "graph",
                                         "thread",   "process", "file"};

/* The helper is asked to prepare, is sent a socket, and is asked to run. */
struct transfer {
    struct kernel *kernel;
    const struct dialect *dialect;
    struct transfer_plan plan; /* with a descriptor of its own */
    bool is_save;
    struct uuid name;
    int64_t deadline_ms;
    struct timer *deadline;
    struct observer watcher;

    struct query *query;
    struct pump *pump;
    bool is_pumped;
    int64_t bytes;
    json_t *losses; /* once the helper has run */

    unsigned deaths;
    bool has_exited;      /* since the helper was last asked */
    struct timer *retry;  /* lets the kernel settle after `failure` */
    struct error failure; /* of the latest query */
};

static void stop(struct transfer *transfer)
{
    query_cancel(TAKE(transfer->query));
    pump_free(TAKE(transfer->pump));
    timer_free(TAKE(transfer->deadline));
    timer_free(TAKE(transfer->retry));
    observer_remove(&transfer->watcher);
    fd_close(&transfer->plan.fd);
}

void transfer_cancel(struct transfer *transfer)
{
    if (!transfer)
        return;
    stop(transfer);
    json_decref(transfer->losses);
    free(transfer);
}

static void finish(struct transfer *transfer, const struct error *err)
{
    struct transfer_result result = {transfer->bytes, transfer->losses};

    stop(transfer);
    transfer->plan.done(err ? NULL : &result, err, transfer->plan.context);
    transfer_cancel(transfer);
}

/* A load is over when the kernel says so; a save, when the file is on the disk too. */
static void finish_if_whole(struct transfer *transfer)
{
    if (transfer->losses && (transfer->is_pumped || !transfer->is_save))
        finish(transfer, NULL);
}

static bool ask(struct transfer *transfer, const char *step, dialect_answered *done,
                struct error *err)
{
    struct kernel *kernel = transfer->kernel;
    double left_s = (double)MAX(transfer->deadline_ms - clock_now_ms(), 0) / 1000;
    json_int_t memory_bytes = (json_int_t)kernel->set->part->limits->memory_mb * (json_int_t)MIB;
    AUTO_JSON json_t *order =
        json_pack("{ss sb ss sf sI sI sI sO*}", "step", step, "save", transfer->is_save, "name",
                  transfer->name.text, "seconds", left_s, "bytes",
                  (json_int_t)(transfer->is_save ? transfer->plan.max_bytes : transfer->bytes),
                  "memory", memory_bytes, "greeting", (json_int_t)transfer->dialect->greeting().len,
                  "env", transfer->is_save ? json_object_get(kernel->launch.request, "env") : NULL);
    AUTO_FREE char *text = json_dumps(order, JSON_COMPACT);

    if (!text)
        return error_set(err, ERROR_FAILED, "the order for the kernel cannot be written");
    transfer->has_exited = false;
    transfer->query = transfer->dialect->ask(kernel, bytes_of(text), left_s + QUERY_MARGIN_S, done,
                                             transfer, err);
    return transfer->query != NULL;
}

/* The query has ended. Returns NULL after finishing the transfer, or arranging to. */
static json_t *take_answer(struct transfer *transfer, const struct message *reply,
                           const struct error *failure)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error *err = &transfer->failure;
    json_t *answer = NULL;

    transfer->query = NULL;
    if (!reply) {
        *err = *failure;
        timer_start(transfer->retry, 0);
        return NULL;
    }
    if (transfer->dialect->read_answer(reply, &text, err)) {
        if (text.len <= MAX_ANSWER_BYTES)
            answer = json_parse_object(buffer_bytes(&text), err);

        const char *refusal = json_string_value(json_object_get(answer, "error"));
        if (answer && !refusal)
            return answer;
        error_set(err, ERROR_CONFLICT, "%s", refusal ?: "the kernel's answer is malformed");
        json_decref(answer);
    }
    finish(transfer, err);
    return NULL;
}

static void add_loss(json_t *losses, const json_t *loss)
{
    const char *kind = json_string_value(json_object_get(loss, "kind"));
    const char *name = json_string_value(json_object_get(loss, "name"));

    for (size_t i = 0; kind && name && i < ARRAY_LEN(loss_kinds); i++) {
        if (strcmp(kind, loss_kinds[i]) == 0 && strlen(name) <= MAX_NAME_BYTES)
            json_array_append_new(losses, json_pack("{ss ss}", "kind", kind, "name", name));
    }
}

static void on_run(const struct message *reply, const struct error *failure, void *context)
{
    struct transfer *transfer = context;
    AUTO_JSON json_t *answer = take_answer(transfer, reply, failure);
    const json_t *listed = json_object_get(answer, "lost");

    if (!answer)
        return;
    transfer->losses = json_array();
    for (size_t i = 0; i < json_array_size(listed) && i < MAX_LOSSES; i++)
        add_loss(transfer->losses, json_array_get(listed, i));
    finish_if_whole(transfer);
}

static void on_pumped(int64_t bytes_received, const struct error *err, void *context)
{
    struct transfer *transfer = context;

    transfer->is_pumped = true;
    transfer->bytes += bytes_received;
    if (err)
        finish(transfer, err);
    else
        finish_if_whole(transfer);
}

static bool send_socket(struct transfer *transfer, struct error *err)
{
    const struct kernel_set *set = transfer->kernel->set;
    struct shim *shim = sandbox_shim(set->sandbox);
    struct rights rights = {.count = 1};
    struct pump_plan plan = {
        .mode = transfer->is_save ? PUMP_RECEIVE : transfer->dialect->load_mode,
        .file = transfer->plan.fd,
        .max_bytes = transfer->plan.max_bytes,
        .greeting = transfer->dialect->greeting(),
        .done = on_pumped,
        .context = transfer,
    };

    if (!shim)
        return error_set(err, ERROR_CONFLICT, "the session's jail has ended");
    transfer->pump = pump_start(set->part->loop, plan, &rights.fds[0], err);
    if (!transfer->pump)
        return false;

    struct frame frame = {
        {.type = REQUEST_CALL_SEED},
        control_encode(transfer->dialect->describe_call(transfer->name, transfer->is_save))};
    shim_send(shim, frame, &rights);
    blob_release(frame.body);
    return true;
}

static void on_prepared(const struct message *reply, const struct error *failure, void *context)
{
    struct transfer *transfer = context;
    AUTO_JSON json_t *answer = take_answer(transfer, reply, failure);
    struct error err;

    if (!answer)
        return;
    if (json_is_true(json_object_get(answer, "empty"))) {
        transfer->losses = json_array();
        finish(transfer, NULL);
    } else if (!send_socket(transfer, &err) || !ask(transfer, "run", on_run, &err)) {
        finish(transfer, &err);
    }
}

/* A variable whose loading killed the kernel has left its number in the jail, and the next
 * process does without it. */
static void on_retry(void *context)
{
    struct transfer *transfer = context;
    struct kernel *kernel = transfer->kernel;
    bool has_died = transfer->has_exited || kernel->is_dying;
    bool goes_again = !transfer->is_save && has_died && transfer->deaths < MAX_LOAD_DEATHS;

    pump_free(TAKE(transfer->pump));
    if (goes_again && !transfer->has_exited)
        return; /* until on_change */
    transfer->deaths++;
    if (!goes_again || !ask(transfer, "prepare", on_prepared, &transfer->failure)) {
        finish(transfer, &transfer->failure);
        return;
    }
    kernel_note_death_untold(kernel, false);
}

static void on_change(enum kernel_change change, void *context)
{
    struct transfer *transfer = context;
    struct error err;

    if (transfer->losses) {
        observer_remove(&transfer->watcher);
        transfer->kernel = NULL; /* only the disk is waited for */
        return;
    }
    if (change == KERNEL_READY)
        return;
    if (change == KERNEL_EXITED) {
        transfer->has_exited = true;
        if (!transfer->query)
            timer_start(transfer->retry, 0);
        return;
    }
    error_set(&err, ERROR_CONFLICT, "the kernel ended before its state was %s",
              transfer->is_save ? "saved" : "loaded");
    finish(transfer, &err);
}

static void on_deadline(void *context)
{
    struct transfer *transfer = context;
    struct error err;

    error_set(&err, ERROR_UNAVAILABLE, "the kernel's state was not %s within %g s%s",
              transfer->is_save ? "saved" : "loaded", transfer->plan.timeout_s,
              !transfer->losses && kernel_is_busy(transfer->kernel) ? ", because it is busy" : "");
    finish(transfer, &err);
}

static struct transfer *start(struct kernel *kernel, struct transfer_plan plan, bool is_save,
                              struct error *err)
{
    struct stat status;

    if (!transfer_is_possible(kernel)) {
        error_set(err, ERROR_UNSUPPORTED,
                  "only Python's and R's variables can be saved, and this kernel is \"%s\"",
                  kernel_spec(kernel)->name);
        return NULL;
    }
    if (fstat(plan.fd, &status) < 0 || (plan.fd = fcntl(plan.fd, F_DUPFD_CLOEXEC, 0)) < 0) {
        error_errno(err, "open the saved state");
        return NULL;
    }

    struct transfer *transfer = alloc_zeroed(sizeof(*transfer));
    int64_t timeout_ms = (int64_t)(plan.timeout_s * 1000);
    *transfer = (struct transfer){
        .kernel = kernel,
        .dialect = dialect_of(kernel),
        .plan = plan,
        .is_save = is_save,
        .name = uuid_new(),
        .deadline_ms = clock_now_ms() + timeout_ms,
        .deadline = timer_new(kernel->set->part->loop, on_deadline, transfer),
        .retry = timer_new(kernel->set->part->loop, on_retry, transfer),
        .watcher = {.on_change = on_change, .context = transfer},
        .bytes = is_save ? 0 : status.st_size,
    };
    kernel_observe(kernel, &transfer->watcher);
    timer_start(transfer->deadline, timeout_ms);
    if (ask(transfer, "prepare", on_prepared, err))
        return transfer;
    transfer_cancel(transfer);
    return NULL;
}

bool transfer_is_possible(const struct kernel *kernel)
{
    return dialect_of(kernel) != NULL;
}

struct transfer *transfer_save(struct kernel *kernel, struct transfer_plan plan, struct error *err)
{
    return start(kernel, plan, true, err);
}

struct transfer *transfer_load(struct kernel *kernel, struct transfer_plan plan, struct error *err)
{
    return start(kernel, plan, false, err);
}
