#include "kernel-shim/shim/jobs.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <unistd.h>

#include "kernel-shim/shim/input_writer.h"
#include "kernel-shim/shim/output_reader.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/timer.h"

enum {
    STREAM_COUNT = 2,
    /* A signal is lost if init's socket is full. */
    KILL_AGAIN_MS = 1000,
    /* Past this many ended commands whose pipes are still held, the oldest loses them. */
    MAX_ENDED = 256,
};

struct job {
    TAILQ_ENTRY(job) entry;
    struct jobs *jobs;
    uint32_t number;
    int64_t spawn_id;
    uint32_t pid;
    bool on_terminal;
    struct winsize window; /* zeros until the first resize */
    struct input_writer *input;
    struct output_reader outputs[STREAM_COUNT]; /* a terminal's master is the first */
    uint64_t written[STREAM_COUNT];
    struct deadline *deadline;
    bool timed_out;
    bool has_ended;
};

TAILQ_HEAD(job_list, job);

struct jobs {
    struct event_base *loop;
    struct deadlines *clock;
    struct uplink *uplink;
    struct spawner *spawner;
    struct job_list running;
    size_t count;

    /* Their background children hold their pipes, and would die of SIGPIPE if those closed. */
    struct job_list ended; /* oldest first */
    size_t ended_count;
    struct timer *sweep;
};

static void emit(struct job *job, enum control_event type, uint32_t argument, struct blob *body)
{
    struct frame_header header = {
        .type = (uint16_t)type, .target = job->number, .argument = argument};

    uplink_emit(job->jobs->uplink, (struct frame){header, body});
    blob_release(body);
}

static void emit_output(struct job *job, unsigned stream, struct bytes bytes)
{
    struct frame event = {{.type = EVENT_COMMAND_OUTPUT,
                           .target = job->number,
                           .argument = stream,
                           .client = job->written[stream]},
                          blob_copy(bytes)};

    job->written[stream] += bytes.len;
    uplink_emit(job->jobs->uplink, event);
    blob_release(event.body);
}

/* For a gateway whose forerunner had not stored the end of a flood. */
static void emit_offsets(struct job *job)
{
    for (unsigned i = 0; i < STREAM_COUNT; i++) {
        if (job->written[i] > 0)
            emit_output(job, i, BYTES(""));
    }
}

static void on_output(struct output_reader *reader, struct bytes bytes)
{
    struct job *job = reader->context;

    if (bytes.len > 0)
        emit_output(job, reader->stream, bytes);
    else if (job->has_ended)
        timer_start(job->jobs->sweep, 0);
    else if (job->on_terminal) /* with no slave it is always ready, and takes nothing */
        input_writer_abandon(job->input);
    if (!uplink_takes_output(job->jobs->uplink))
        output_reader_set_paused(reader, true);
}

static void on_input_taken(size_t len, void *job)
{
    emit(job, EVENT_COMMAND_INPUT_TAKEN, (uint32_t)len, NULL);
}

static void on_deadline(void *context)
{
    struct job *job = context;

    job->timed_out = true;
    spawner_signal(job->jobs->spawner, job->spawn_id, SIGKILL);
    deadline_start(job->deadline, KILL_AGAIN_MS);
}

static void apply_window(const struct job *job)
{
    if (job->on_terminal && job->outputs[0].watch && job->window.ws_row > 0 &&
        ioctl(job->outputs[0].fd, TIOCSWINSZ, &job->window) < 0)
        spawner_resize(job->jobs->spawner, job->spawn_id, job->window.ws_row, job->window.ws_col);
}

static bool use_terminal(struct job *job, struct rights *terminal)
{
    struct error err;

    if (terminal->count != 1 || !fd_set_nonblocking(terminal->fds[0], &err))
        return false;

    int copy = fcntl(terminal->fds[0], F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return false;
    input_writer_open(job->input, copy);
    output_reader_open(&job->outputs[0], job->jobs->loop, fd_take(&terminal->fds[0]));
    apply_window(job);
    return true;
}

static void on_start(uint32_t pid, struct rights *terminal, void *context)
{
    struct job *job = context;

    if (job->on_terminal && !use_terminal(job, terminal))
        spawner_signal(job->jobs->spawner, job->spawn_id, SIGKILL);
    job->pid = pid;
    emit(job, EVENT_COMMAND_STARTED, pid, NULL);
}

static bool has_writers(const struct job *job)
{
    for (unsigned i = 0; i < STREAM_COUNT; i++) {
        if (job->outputs[i].watch && !job->outputs[i].ended)
            return true;
    }
    return false;
}

static void sweep(void *context)
{
    struct jobs *jobs = context;

    for (struct job *job = TAILQ_FIRST(&jobs->ended), *next; job; job = next) {
        next = TAILQ_NEXT(job, entry);
        if (has_writers(job) && jobs->ended_count <= MAX_ENDED)
            continue;
        for (unsigned i = 0; i < STREAM_COUNT; i++)
            output_reader_close(&job->outputs[i]);
        TAILQ_REMOVE(&jobs->ended, job, entry);
        jobs->ended_count--;
        free(job);
    }
}

/* Background children may hold the pipes for good, so the end of those is not awaited. */
static void on_end(json_t *outcome, void *context)
{
    struct job *job = context;
    struct jobs *jobs = job->jobs;

    for (unsigned i = 0; i < STREAM_COUNT; i++)
        output_reader_drain(&job->outputs[i]);
    if (job->on_terminal) /* it is hung up, as any terminal is when its shell exits */
        output_reader_close(&job->outputs[0]);
    if (job->timed_out && json_object_get(outcome, "signal"))
        json_object_set_new(outcome, "timed_out", json_true());
    emit_offsets(job);
    emit(job, EVENT_COMMAND_ENDED, 0, control_encode(outcome));

    job->has_ended = true;
    input_writer_free(TAKE(job->input));
    deadline_free(TAKE(job->deadline));
    TAILQ_REMOVE(&jobs->running, job, entry);
    jobs->count--;
    TAILQ_INSERT_TAIL(&jobs->ended, job, entry);
    jobs->ended_count++;
    timer_start(jobs->sweep, 0);
}

static bool open_pipes(struct job *job, struct rights *child_fds, struct error *err)
{
    int input[2];

    if (pipe2(input, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    child_fds->fds[child_fds->count++] = input[0];
    input_writer_open(job->input, input[1]);
    return fd_set_nonblocking(input[1], err) &&
           output_reader_open_pipe(&job->outputs[0], job->jobs->loop, child_fds, err) &&
           output_reader_open_pipe(&job->outputs[1], job->jobs->loop, child_fds, err);
}

static bool launch(struct job *job, const struct frame *request, struct error *err)
{
    static const struct spawn_handlers handlers = {.on_start = on_start, .on_end = on_end};
    CLEANUP(rights_close) struct rights child_fds = {0};
    AUTO_JSON json_t *plan = control_decode(request, err);
    int64_t timeout_ms = 0;

    if (!plan || !json_field_integer(plan, "timeout_ms", 0, INT64_MAX, &timeout_ms, err))
        return false;
    if (job->jobs->count > CONTROL_MAX_COMMANDS)
        return error_set(err, ERROR_UNAVAILABLE, "%d commands are running already",
                         CONTROL_MAX_COMMANDS);
    job->on_terminal = json_is_object(json_object_get(plan, "terminal"));
    if (!job->on_terminal && !open_pipes(job, &child_fds, err))
        return false;
    if (timeout_ms > 0)
        deadline_start(job->deadline, timeout_ms);
    json_object_set_new(plan, "command", json_true());
    job->spawn_id = spawner_start(job->jobs->spawner, plan, &child_fds, &handlers, job, err);
    return job->spawn_id != 0;
}

static void start(struct jobs *jobs, const struct frame *request)
{
    struct job *job = alloc_zeroed(sizeof(*job));
    struct error err;

    job->jobs = jobs;
    job->number = request->header.target;
    job->input = input_writer_new(jobs->loop, on_input_taken, job);
    job->deadline = deadline_new(jobs->clock, on_deadline, job);
    for (unsigned i = 0; i < STREAM_COUNT; i++)
        job->outputs[i] =
            (struct output_reader){.on_bytes = on_output, .context = job, .stream = i};
    TAILQ_INSERT_TAIL(&jobs->running, job, entry);
    jobs->count++;
    if (!launch(job, request, &err))
        on_end(json_pack("{ss}", "error", err.message), job);
}

static void steer(struct job *job, const struct frame *request)
{
    uint32_t argument = request->header.argument;

    if (request->header.type == REQUEST_COMMAND_INPUT) {
        input_writer_add(job->input, blob_bytes(request->body));
        if (argument == 1)
            input_writer_finish(job->input);
    } else if (request->header.type == REQUEST_SIGNAL_COMMAND) {
        spawner_signal(job->jobs->spawner, job->spawn_id, (int)argument);
    } else if (request->header.type == REQUEST_RESIZE_COMMAND) {
        job->window.ws_row = (uint16_t)(argument >> 16);
        job->window.ws_col = (uint16_t)argument;
        apply_window(job);
    }
}

void jobs_take_request(struct jobs *jobs, const struct frame *request)
{
    struct job *job;

    TAILQ_FOREACH (job, &jobs->running, entry) {
        if (job->number == request->header.target) {
            steer(job, request);
            return;
        }
    }
    if (request->header.type == REQUEST_START_COMMAND)
        start(jobs, request);
}

static void resume_all(struct job_list *list)
{
    struct job *job;

    TAILQ_FOREACH (job, list, entry) {
        for (unsigned i = 0; i < STREAM_COUNT; i++)
            output_reader_set_paused(&job->outputs[i], false);
    }
}

void jobs_resume(struct jobs *jobs)
{
    resume_all(&jobs->running);
    resume_all(&jobs->ended);
}

void jobs_report(struct jobs *jobs)
{
    struct job *job;

    /* The next gateway may know nothing of one, and must not give its number to another. */
    TAILQ_FOREACH (job, &jobs->ended, entry)
        emit_output(job, 0, BYTES(""));
    TAILQ_FOREACH (job, &jobs->running, entry) {
        emit_offsets(job);
        emit(job, EVENT_REPORT_COMMAND, job->pid, NULL);
    }
}

struct jobs *jobs_new(struct event_base *loop, struct deadlines *clock, struct uplink *uplink,
                      struct spawner *spawner)
{
    struct jobs *jobs = alloc_zeroed(sizeof(*jobs));

    jobs->loop = loop;
    jobs->clock = clock;
    jobs->uplink = uplink;
    jobs->spawner = spawner;
    jobs->sweep = timer_new(loop, sweep, jobs);
    TAILQ_INIT(&jobs->running);
    TAILQ_INIT(&jobs->ended);
    return jobs;
}
