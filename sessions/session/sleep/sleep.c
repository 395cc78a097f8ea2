#include "sessions/session/sleep/sleep.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/session/idle_watch.h"
#include "sessions/session/private.h"
#include "sessions/session/scratch.h"
#include "sessions/session/sleep/dump.h"
#include "sessions/session/sleep/saved.h"

enum {
    GRACE_MS = 3000, /* for running cells to end */
    INTERRUPT_EVERY_MS = 1000,
    LOOK_EVERY_MS = 10,
    MAX_DUMPS_PER_OWNER = 8,
};

enum stage {
    STAGE_QUIETING, /* waiting for the cells, forks and snapshots before it */
    STAGE_QUEUED,   /* among the manager's sleeps, behind its owner's others */
    STAGE_SAVING,   /* among them too */
};

struct sleep {
    TAILQ_ENTRY(sleep) entry;
    struct session *session;
    enum sleep_cause cause;
    char *why;
    enum stage stage;
    bool was_paused;
    bool is_only_of_files;
    int64_t last_activity_us; /* which the save is not */
    struct barrier barrier;
    struct timer *timer;
    int64_t grace_ends_ms;
    int64_t interrupted_ms;
    int64_t deadline_ms; /* once it is forced */
    struct dump *dump;
};

bool session_is_saving(const struct session *session)
{
    return session->sleep != NULL;
}

bool session_would_sleep_whole(const struct session *session)
{
    for (const struct command *command = command_after(session->commands, 0); command;
         command = command_after(session->commands, command_state(command)->number)) {
        if (command_is_running(command))
            return false;
    }
    return session->waking || dump_is_possible(session, &(struct error){0});
}

static bool share_owner(const struct sleep *one, const struct sleep *other)
{
    return strcmp(session_owner(one->session), session_owner(other->session)) == 0;
}

/* Wakes as many of the owner's queued ones as may have a turn. */
static void leave_queue(struct sleep *sleep)
{
    struct sleeps *sleeps = &sleep->session->manager->sleeps;
    struct sleep *each;
    size_t count = 0;

    TAILQ_REMOVE(sleeps, sleep, entry);
    TAILQ_FOREACH (each, sleeps, entry) {
        if (!share_owner(each, sleep))
            continue;
        if (++count > MAX_DUMPS_PER_OWNER)
            return;
        if (each->stage == STAGE_QUEUED)
            timer_start(each->timer, 0);
    }
}

void sleep_cancel(struct session *session)
{
    struct sleep *sleep = TAKE(session->sleep);

    if (!sleep)
        return;
    if (sleep->stage != STAGE_QUIETING)
        leave_queue(sleep);
    dump_cancel(sleep->dump);
    saved_tidy(session->manager, &session->record);
    barrier_lower(&sleep->barrier);
    timer_free(sleep->timer);
    free(sleep->why);
    free(sleep);
}

static void run_on(struct session *session)
{
    if (session->sleep->was_paused)
        sandbox_set_paused(session->sandbox, true, NULL, NULL);
    sleep_cancel(session);
    session_watch_idleness(session);
    session_observers_tell(&session->manager->observers, session_id(session), SESSION_EVENT_READY);
}

void session_stay_awake(struct session *session)
{
    if (session->sleep && session->sleep->cause == SLEEP_IDLE)
        run_on(session);
}

static void refuse(struct session *session, const struct error *cause)
{
    struct error err;

    error_set(&err, ERROR_NO_SPACE,
              "the session runs on, because its variables could not be saved: %s. Stop it with "
              "\"variables\": false to do without them",
              cause->message);
    run_on(session);
    teardown_call_off(session->manager->teardowns, session_id(session), &err);
}

static bool store_manifest(struct session *session, json_t *manifest, struct error *err)
{
    session->record.last_activity_us = session->sleep->last_activity_us;
    json_object_set(session->record.settings, SAVED_SETTING, manifest);
    if (record_save(session->manager->store, &session->record, err))
        return true;

    /* The record of its stop carries it, once there is room. */
    if (session->sleep->cause == SLEEP_FORCED ||
        json_integer_value(json_object_get(manifest, "bytes")) == 0)
        return true;
    json_object_del(session->record.settings, SAVED_SETTING);
    return false;
}

static void on_dumped(json_t *manifest, const struct error *failure, void *context)
{
    struct sleep *sleep = context;
    struct session *session = sleep->session;
    enum sleep_cause cause = sleep->cause;
    struct error err;

    sleep->dump = NULL;
    if (cause == SLEEP_IDLE && session_is_in_use(session)) {
        run_on(session);
        return;
    }

    bool is_refused = failure && (cause == SLEEP_IDLE ||
                                  (cause == SLEEP_ASKED && failure->kind == ERROR_NO_SPACE));
    if (!is_refused && store_manifest(session, manifest, &err)) {
        AUTO_FREE char *why = TAKE(sleep->why);

        session_end(session, why);
    } else if (cause == SLEEP_IDLE) {
        run_on(session);
        session_overstay(session, is_refused ? failure : &err);
    } else {
        refuse(session, is_refused ? failure : &err);
    }
}

static void save_in_turn(struct sleep *sleep)
{
    struct session *session = sleep->session;
    const struct sleep *each;
    size_t before = 0;

    for (each = TAILQ_FIRST(&session->manager->sleeps); each != sleep;
         each = TAILQ_NEXT(each, entry)) {
        if (share_owner(each, sleep) && ++before == MAX_DUMPS_PER_OWNER)
            return;
    }

    double timeout_s = sleep->cause == SLEEP_FORCED
                           ? (double)(sleep->deadline_ms - clock_now_ms()) / 1000
                           : session->manager->save_timeout_s;
    sleep->stage = STAGE_SAVING;
    sleep->dump = dump_start(session, &(struct dump_plan){session_id(session), timeout_s, on_dumped,
                                                          sleep, sleep->is_only_of_files});
}

/* Returns whether any kernel is busy. A Jupyter client may have more cells behind the first. */
static bool interrupt_cells(struct sleep *sleep)
{
    bool is_due = clock_now_ms() - sleep->interrupted_ms >= INTERRUPT_EVERY_MS;
    bool is_busy = false;
    struct kernel *kernel;

    for (size_t i = 0; (kernel = session_kernel_at(sleep->session, i)); i++) {
        if (strcmp(kernel_state(kernel), "busy") != 0)
            continue;
        is_busy = true;
        if (is_due && sleep->cause != SLEEP_IDLE) {
            kernel_interrupt_after_lead_in(kernel);
            sleep->interrupted_ms = clock_now_ms();
        }
    }
    return is_busy;
}

static void take_step(void *context)
{
    struct sleep *sleep = context;

    if (sleep->stage == STAGE_QUIETING) {
        bool is_quiet = !interrupt_cells(sleep) && sleep->barrier.is_reached;

        if (sleep->session->dump || (!is_quiet && clock_now_ms() < sleep->grace_ends_ms)) {
            timer_start(sleep->timer, LOOK_EVERY_MS);
            return;
        }
        timer_stop(sleep->timer);
        sleep->stage = STAGE_QUEUED;
        TAILQ_INSERT_TAIL(&sleep->session->manager->sleeps, sleep, entry);
    }
    if (sleep->stage == STAGE_QUEUED)
        save_in_turn(sleep);
}

static struct sleep *begin(struct session *session)
{
    struct sleep *sleep = session->sleep = alloc_zeroed(sizeof(*sleep));

    sleep->session = session;
    sleep->last_activity_us = session->record.last_activity_us;
    sleep->was_paused = session_is_paused(session);
    sleep->timer = timer_new(session->manager->loop, take_step, sleep);
    sleep->grace_ends_ms = clock_now_ms() + GRACE_MS;
    sleep->barrier = (struct barrier){.reached = take_step, .context = sleep};

    /* With no room for the barrier, the others hold executions back, and the grace runs out. */
    runner_raise(session->runner, &sleep->barrier, &(struct error){0});
    timer_start(sleep->timer, LOOK_EVERY_MS);
    idle_watch_free(TAKE(session->idle));
    sandbox_wake(session->sandbox);
    session_observers_tell(&session->manager->observers, session_id(session), SESSION_EVENT_SAVING);
    return sleep;
}

void session_sleep(struct session *session, enum sleep_cause cause, const char *why)
{
    struct kernel *kernel;
    struct error err;

    /* One that is waking has its manifest still, and nobody has heard of a provisional one. */
    if ((session->state != SESSION_RUNNING && session->state != SESSION_PAUSED) ||
        session->waking || session->is_provisional) {
        session_end(session, why);
        return;
    }
    if (session->sleep && cause <= session->sleep->cause)
        return;
    if (cause == SLEEP_IDLE && !dump_is_possible(session, &err)) {
        session_overstay(session, &err);
        return;
    }

    struct sleep *sleep = session->sleep ?: begin(session);
    sleep->cause = cause;
    sleep->deadline_ms = clock_now_ms() + (int64_t)(session->manager->save_timeout_s * 1000);
    alloc_replace(&sleep->why, why);
    for (size_t i = 0; cause != SLEEP_IDLE && (kernel = session_kernel_at(session, i)); i++)
        runner_abort_waiting(session->runner, kernel, 0);
}

void session_sleep_without_variables(struct session *session, const char *why)
{
    if (!scratch_is_kept(session)) {
        session_end(session, why);
        return;
    }

    /* A save that has begun has the variables. One that is forced must keep its deadline. */
    if (session->sleep && session->sleep->cause != SLEEP_FORCED)
        sleep_cancel(session);
    session_sleep(session, SLEEP_ASKED, why);
    if (session_is_ending(session) || !session->sleep)
        return;
    session->sleep->is_only_of_files = true;
    session->sleep->grace_ends_ms = 0;
}
