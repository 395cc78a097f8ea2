#include "kernel-shim/shim/kernel_process.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/timer.h"
#include "protocol/ipc/jail_plan.h"

enum {
    PATIENCE_MS = 2500, /* before each of SIGTERM and SIGKILL, as in jupyter_client */
    LAST_MESSAGES_MS = 10,
};

struct kernel_process {
    struct spawner *spawner;
    const struct kernel_process_handlers *handlers;
    void *context;
    int64_t id;
    unsigned signals_awaited;
    struct console *console;
    struct timer *timer;
    int next_signal;
    const char *killed_for;
    bool is_discarded;
    char *why_cold;
    json_t *outcome; /* set once it has ended */
};

static void report_exit(struct kernel_process *process)
{
    json_t *outcome = TAKE(process->outcome);

    console_drain(process->console);
    json_object_set_new(outcome, "output",
                        json_lossy_string(console_last_output(process->console)));
    if (process->killed_for)
        json_object_set_new(outcome, "killed_for", json_string(process->killed_for));
    process->handlers->on_exit(outcome, process->context);
}

static void on_timer(void *context)
{
    struct kernel_process *process = context;

    if (process->outcome) {
        report_exit(process);
        return;
    }
    kernel_process_signal(process, process->next_signal);
    process->next_signal = SIGKILL;
    timer_start(process->timer, PATIENCE_MS);
}

static void on_end(json_t *outcome, void *context)
{
    struct kernel_process *process = context;

    process->id = 0;
    process->outcome = outcome;
    timer_start(process->timer, process->is_discarded ? 0 : LAST_MESSAGES_MS);
}

static void on_start(uint32_t pid, struct rights *terminal, void *context)
{
    struct kernel_process *process = context;

    process->handlers->on_seed_answer(process->context);
}

static void on_cold(const char *why, void *context)
{
    struct kernel_process *process = context;

    alloc_replace(&process->why_cold, why);
}

static void on_signal_sent(void *context)
{
    struct kernel_process *process = context;

    if (process->signals_awaited > 0)
        process->signals_awaited--;
    process->handlers->on_signalled(process->context);
}

static json_t *spawn_request(const json_t *launch, const struct connection_file *connection,
                             struct error *err)
{
    AUTO_FREE char *path = alloc_format(JAIL_RUN_DIR "/kernel-%d.json", connection->ports[0]);
    AUTO_FREE char *text = connection_file_format(connection);
    AUTO_STRINGS struct string_list argv = {0};

    if (!json_field_strings(launch, "argv", &argv, err))
        return NULL;
    string_list_substitute(&argv, "{connection_file}", path);

    json_t *request =
        json_pack("{so sO sO s{ss} sO*}", "argv", string_list_to_json(&argv), "env",
                  json_object_get(launch, "env"), "cwd", json_object_get(launch, "cwd"), "files",
                  path, text, "or_cold", json_object_get(launch, "or_cold"));
    if (!request)
        error_set(err, ERROR_INVALID, "the launch request is incomplete");
    return request;
}

static bool spawn(struct kernel_process *process, json_t *request, int *seed_socket,
                  struct error *err)
{
    static const struct spawn_handlers handlers = {
        .on_start = on_start, .on_cold = on_cold, .on_signalled = on_signal_sent, .on_end = on_end};
    int input[2];

    /* Standard input is a pipe that has already ended. */
    if (pipe2(input, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    close(input[1]);

    CLEANUP(rights_close) struct rights standard_fds = {{input[0]}, 1};
    if (!console_connect(process->console, &standard_fds, err))
        return false;
    if (*seed_socket >= 0)
        standard_fds.fds[standard_fds.count++] = fd_take(seed_socket);
    process->id = spawner_start(process->spawner, request, &standard_fds, &handlers, process, err);
    return process->id != 0;
}

struct kernel_process *kernel_process_start(struct event_base *loop, struct spawner *spawner,
                                            struct console *console, const json_t *launch,
                                            int seed_socket,
                                            const struct connection_file *connection,
                                            const struct kernel_process_handlers *handlers,
                                            void *context)
{
    struct kernel_process *process = alloc_zeroed(sizeof(*process));
    struct error err;
    AUTO_JSON json_t *request = spawn_request(launch, connection, &err);

    process->spawner = spawner;
    process->handlers = handlers;
    process->context = context;
    process->console = console;
    process->timer = timer_new(loop, on_timer, process);
    process->next_signal = SIGTERM;
    if (!request || !spawn(process, request, &seed_socket, &err))
        on_end(json_pack("{ss}", "error", err.message), process);
    fd_close(&seed_socket);
    return process;
}

void kernel_process_free(struct kernel_process *process)
{
    if (!process)
        return;
    timer_free(process->timer);
    json_decref(process->outcome);
    free(process->why_cold);
    free(process);
}

const char *kernel_process_why_cold(const struct kernel_process *process)
{
    return process->why_cold;
}

bool kernel_process_is_alive(const struct kernel_process *process)
{
    return process->id != 0;
}

void kernel_process_signal(struct kernel_process *process, int signal)
{
    if (kernel_process_is_alive(process) && spawner_signal(process->spawner, process->id, signal))
        process->signals_awaited++;
}

bool kernel_process_awaits_signal(const struct kernel_process *process)
{
    return process->signals_awaited > 0;
}

void kernel_process_kill(struct kernel_process *process, const char *reason)
{
    if (kernel_process_is_alive(process) && !process->killed_for)
        process->killed_for = reason;
    kernel_process_signal(process, SIGKILL);
}

void kernel_process_discard(struct kernel_process *process)
{
    process->is_discarded = true;
    kernel_process_kill(process, NULL);
}

void kernel_process_expect_exit(struct kernel_process *process)
{
    if (!timer_is_running(process->timer))
        timer_start(process->timer, PATIENCE_MS);
}
