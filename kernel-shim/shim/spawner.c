#include "kernel-shim/shim/spawner.h"

#include <errno.h>
#include <signal.h>
#include <sys/queue.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/packet.h"
#include "protocol/base/watch.h"

struct process {
    LIST_ENTRY(process) entry;
    int64_t id;
    bool started;
    const struct spawn_handlers *handlers;
    void *context;
};

struct spawner {
    struct event_base *loop;
    void (*on_jail_end)(void *context);
    void *context;
    int socket;
    struct watch *watch;
    int64_t last_id;
    LIST_HEAD(, process) processes;
};

static void report(struct process *process, json_t *outcome)
{
    process->handlers->on_end(outcome, process->context);
    free(process);
}

static void leave_jail(struct spawner *spawner)
{
    struct process *process = LIST_FIRST(&spawner->processes);

    watch_free(TAKE(spawner->watch));
    fd_close(&spawner->socket);
    LIST_INIT(&spawner->processes);
    while (process) {
        struct process *next = LIST_NEXT(process, entry);

        /* The end of a PID namespace kills all that is in it. */
        report(process, json_pack("{si}", "signal", SIGKILL));
        process = next;
    }
}

/* Init shares the jail with hostile code, so take only what is expected. */
static json_t *read_outcome(const json_t *event)
{
    static const char *const counts[] = {"memory_kills", "refused_forks"};
    const char *error = json_string_value(json_object_get(event, "error"));
    const char *key = json_object_get(event, "signal") ? "signal" : "code";

    if (error)
        return json_pack("{ss}", "error", error);

    json_t *outcome = json_pack("{sI}", key, json_integer_value(json_object_get(event, key)));
    for (size_t i = 0; i < ARRAY_LEN(counts); i++) {
        json_int_t count = json_integer_value(json_object_get(event, counts[i]));

        if (count > 0)
            json_object_set_new(outcome, counts[i], json_integer(count));
    }
    return outcome;
}

static void take_event(struct process *process, const json_t *event, struct rights *rights)
{
    const char *name = json_string_value(json_object_get(event, "event"));
    const json_t *pid = json_object_get(event, "pid");
    const char *cold = json_string_value(json_object_get(event, "cold"));

    if (name && strcmp(name, "signalled") == 0) {
        if (process->handlers->on_signalled)
            process->handlers->on_signalled(process->context);
        return;
    }
    if (cold && process->handlers->on_cold)
        process->handlers->on_cold(cold, process->context);
    if (!pid) {
        LIST_REMOVE(process, entry);
        report(process, read_outcome(event));
    } else if (process->handlers->on_start && !process->started) {
        process->started = true;
        process->handlers->on_start((uint32_t)json_integer_value(pid), rights, process->context);
    }
}

static void on_readable(void *context)
{
    struct spawner *spawner = context;
    struct error err;
    CLEANUP(rights_close) struct rights rights = {0};
    AUTO_JSON json_t *event = packet_receive(spawner->socket, &rights, &err);
    struct process *process;

    if (!event && err.errnum != EAGAIN) {
        spawner->on_jail_end(spawner->context);
        leave_jail(spawner);
        return;
    }
    LIST_FOREACH (process, &spawner->processes, entry) {
        if (process->id == json_integer_value(json_object_get(event, "id"))) {
            take_event(process, event, &rights);
            return;
        }
    }
}

struct spawner *spawner_new(struct event_base *loop, void (*on_jail_end)(void *context),
                            void *context)
{
    struct spawner *spawner = alloc_zeroed(sizeof(*spawner));

    spawner->loop = loop;
    spawner->on_jail_end = on_jail_end;
    spawner->context = context;
    spawner->socket = -1;
    return spawner;
}

void spawner_use_jail(struct spawner *spawner, int socket)
{
    struct error err;

    leave_jail(spawner);
    if (!fd_set_nonblocking(socket, &err))
        log_warning(NULL, "%s", err.message);
    spawner->socket = socket;
    spawner->watch = watch_readable(spawner->loop, socket, on_readable, spawner);
}

bool spawner_has_jail(const struct spawner *spawner)
{
    return spawner->socket >= 0;
}

int64_t spawner_start(struct spawner *spawner, json_t *request, const struct rights *standard_fds,
                      const struct spawn_handlers *handlers, void *context, struct error *err)
{
    if (spawner->socket < 0) {
        error_set(err, ERROR_CONFLICT, "the jail has ended");
        return 0;
    }

    int64_t id = ++spawner->last_id;
    json_object_update_new(request, json_pack("{ss sI}", "op", "spawn", "id", (json_int_t)id));
    if (!packet_send(spawner->socket, request, standard_fds, err))
        return 0;

    struct process *process = alloc_zeroed(sizeof(*process));
    *process = (struct process){.id = id, .handlers = handlers, .context = context};
    LIST_INSERT_HEAD(&spawner->processes, process, entry);
    return id;
}

void spawner_call_seed(struct spawner *spawner, json_t *request, const struct rights *rights)
{
    struct error err;

    json_object_update_new(
        request, json_pack("{ss sI}", "op", "call", "id", (json_int_t)++spawner->last_id));
    if (spawner->socket >= 0 && !packet_send(spawner->socket, request, rights, &err))
        log_warning(NULL, "call a seed: %s", err.message);
}

void spawner_resize(struct spawner *spawner, int64_t id, int rows, int columns)
{
    AUTO_JSON json_t *request = json_pack("{ss sI si si}", "op", "resize", "id", (json_int_t)id,
                                          "rows", rows, "columns", columns);
    struct error err;

    if (spawner->socket >= 0 && !packet_send(spawner->socket, request, NULL, &err))
        log_warning(NULL, "resize a terminal: %s", err.message);
}

bool spawner_signal(struct spawner *spawner, int64_t id, int signal)
{
    AUTO_JSON json_t *request = json_pack("{ss sI si sb}", "op", "signal", "id", (json_int_t)id,
                                          "signal", signal, "confirm", true);
    struct error err;

    if (spawner->socket < 0)
        return false;
    if (packet_send(spawner->socket, request, NULL, &err))
        return true;
    log_warning(NULL, "signal a process: %s", err.message);
    return false;
}
