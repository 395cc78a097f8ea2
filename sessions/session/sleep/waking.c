#include "sessions/session/sleep/waking.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/session/private.h"
#include "sessions/session/scratch.h"
#include "sessions/session/sleep/losses.h"
#include "sessions/session/sleep/saved.h"

enum {
    MAX_ATTEMPTS = 2,
    TIMEOUTS_PER_LOAD =
        10, /* giving up loses the variables, so it is far more patient than a save */
    RETRY_MS = 250,
};

struct load {
    struct waking *waking;
    json_t *entry;         /* in the manifest */
    struct kernel *kernel; /* NULL once it is over */
    struct observer observer;
    struct transfer *transfer;
    int attempts;
    bool is_held_up;
};

struct waking {
    struct session *session;
    struct load loads[CONTROL_MAX_KERNELS];
    size_t count;
    json_t *not_carried;
    json_t *untold;
    json_t *bundle;
    struct scratch_job *scratch; /* variables may need its files, so they wait for it */
    char *failure;               /* why the session must go back to sleep, or NULL */
    struct barrier barrier;
    struct timer *timer;
};

bool session_is_waking(const struct session *session)
{
    return session->waking != NULL;
}

bool session_awaits_scratch(const struct session *session)
{
    return session->waking && session->waking->scratch;
}

static const char *text_of(const json_t *entry, const char *key)
{
    return json_string_value(json_object_get(entry, key));
}

static void end_load(struct load *load)
{
    transfer_cancel(TAKE(load->transfer));
    observer_remove(&load->observer);
    load->kernel = NULL;
    timer_start(load->waking->timer, 0);
}

void waking_cancel(struct session *session)
{
    struct waking *waking = TAKE(session->waking);

    if (!waking)
        return;
    for (size_t i = 0; i < waking->count; i++)
        end_load(&waking->loads[i]);
    barrier_lower(&waking->barrier);
    timer_free(waking->timer);
    json_decref(waking->not_carried);
    json_decref(waking->untold);
    scratch_cancel(waking->scratch);
    json_decref(waking->bundle);
    free(waking->failure);
    free(waking);
}

/* No code may run while the store has the manifest, or a crash would bring back older variables. */
static bool retire_manifest(struct waking *waking)
{
    struct session *session = waking->session;
    struct record without = session->record;
    AUTO_JSON json_t *settings = without.settings = json_copy(session->record.settings);

    json_object_del(settings, SAVED_SETTING);
    losses_add(&without, waking->untold);
    if (!record_save(session->manager->store, &without, &(struct error){0}))
        return false;
    json_object_del(session->record.settings, SAVED_SETTING);
    losses_add(&session->record, waking->untold);
    return true;
}

static void finish_if_done(void *context)
{
    struct waking *waking = context;
    struct session *session = waking->session;
    AUTO_FREE char *failure = TAKE(waking->failure);

    if (failure) {
        session_end(session, failure);
        return;
    }
    for (size_t i = 0; i < waking->count; i++) {
        if (waking->loads[i].kernel)
            return;
    }
    if (waking->scratch)
        return;
    if (!retire_manifest(waking)) {
        timer_start(waking->timer, RETRY_MS);
        return;
    }
    if (waking->bundle)
        scratch_discard(session, waking->bundle);
    json_decref(session->not_woken);
    session->not_woken = TAKE(waking->not_carried);
    waking_cancel(session);
    saved_tidy(session->manager, &session->record);
    session_touch(session);
    session_observers_tell(&session->manager->observers, session_id(session), SESSION_EVENT_READY);
}

static void lose(struct waking *waking, const json_t *entry, const struct error *err)
{
    json_t *loss = json_pack("{ss ss so}", "kind", "variables", "name", text_of(entry, "spec"),
                             "reason", json_lossy_string(err->message));

    log_warning(session_id(waking->session), "the variables of %s did not come back: %s",
                text_of(entry, "spec"), err->message);
    json_array_append(waking->untold, loss);
    json_array_append_new(waking->not_carried, loss);
}

/* Whether it is the gateway that could not read the file, and may well be able to later. */
static bool may_pass(const struct error *err)
{
    return err->errnum == EMFILE || err->errnum == ENFILE || err->errnum == ENOMEM ||
           err->errnum == EACCES || err->errnum == EIO;
}

static void on_loaded(const struct transfer_result *result, const struct error *err, void *context)
{
    struct load *load = context;
    struct kernel *kernel = load->kernel;

    load->transfer = NULL;
    if (result) {
        kernel_note_state(kernel);
        json_array_extend(load->waking->not_carried, result->not_carried);
        end_load(load);
        return;
    }
    if (may_pass(err)) {
        if (!load->waking->failure)
            load->waking->failure = alloc_format("it could not wake: %s", err->message);
        end_load(load);
        return;
    }
    if (strcmp(kernel_state(kernel), "dead") == 0)
        return; /* on_change hears of it */
    if (load->attempts >= MAX_ATTEMPTS) {
        lose(load->waking, load->entry, err);
        end_load(load);
    }
    kernel_replace(kernel); /* it may hold a part, or still be loading */
}

static void begin_load(struct load *load)
{
    const struct session *session = load->waking->session;
    const struct manager *manager = session->manager;
    struct error err;
    AUTO_CLOSE int fd =
        saved_open_file(manager, session_id(session), text_of(load->entry, "file"), &err);
    struct transfer_plan plan = {.fd = fd,
                                 .timeout_s = manager->save_timeout_s * TIMEOUTS_PER_LOAD,
                                 .done = on_loaded,
                                 .context = load};

    load->attempts++;
    if (fd < 0 || !(load->transfer = transfer_load(load->kernel, plan, &err)))
        on_loaded(NULL, &err, load);
}

static void on_change(enum kernel_change change, void *context)
{
    struct load *load = context;
    struct waking *waking = load->waking;
    bool has_file = text_of(load->entry, "file") != NULL;

    load->is_held_up = false;
    if (change == KERNEL_EXITED || (change == KERNEL_READY && load->transfer))
        return;
    if (change == KERNEL_READY && has_file) {
        load->is_held_up = waking->scratch != NULL;
        if (!load->is_held_up)
            begin_load(load);
        return;
    }
    if (change == KERNEL_DEAD && has_file && !waking->failure) {
        waking->failure = alloc_format("it could not wake, because its kernel could not start: %s",
                                       kernel_death(load->kernel)->text);
    }
    end_load(load);
}

void waking_forget(struct session *session, const struct kernel *only)
{
    struct waking *waking = session->waking;

    if (!only)
        losses_forget(session);
    if (!waking)
        return;
    for (size_t i = 0; i < waking->count; i++) {
        struct load *load = &waking->loads[i];

        if (only && strcmp(text_of(load->entry, "id"), kernel_id(only)) != 0)
            continue;
        transfer_cancel(TAKE(load->transfer));
        json_object_del(load->entry, "file");
    }
    if (!only) {
        json_array_clear(waking->not_carried);
        json_array_clear(waking->untold);
        json_object_update_new(saved_manifest(&session->record),
                               json_pack("{si s[] s[]}", "bytes", 0, "not_carried", "untold"));
    }

    /* If this fails, retire_manifest stores as much before any code runs. */
    record_save(session->manager->store, &session->record, &(struct error){0});
}

static struct kernel *start_kernel(struct session *session, const json_t *entry, struct error *err)
{
    AUTO_STRINGS struct string_list env = {0};
    struct kernel_request request = {text_of(entry, "spec"), text_of(entry, "cwd"), &env,
                                     text_of(entry, "id")};
    struct kernel *kernel;

    for (size_t i = 0; request.id && (kernel = session_kernel_at(session, i)); i++) {
        if (strcmp(kernel_id(kernel), request.id) == 0) {
            kernel_replace(kernel);
            return kernel;
        }
    }
    if (!request.id || !request.spec_name) {
        error_set(err, ERROR_FAILED, "the store: a sleeping kernel's record is damaged");
        return NULL;
    }
    return json_field_strings(entry, "env", &env, err) ? session_add_kernel(session, &request, err)
                                                       : NULL;
}

/* A further kernel whose kernelspec has gone must not keep the first from waking. */
static bool add_load(struct waking *waking, json_t *entry, struct error *err)
{
    struct kernel *kernel = start_kernel(waking->session, entry, err);

    if (!kernel && (err->kind != ERROR_NOT_FOUND || waking->count == 0))
        return false;
    if (!kernel) {
        lose(waking, entry, err);
        return true;
    }

    struct load *load = &waking->loads[waking->count++];
    *load = (struct load){.waking = waking,
                          .entry = entry,
                          .kernel = kernel,
                          .observer = {.on_change = on_change, .context = load}};
    kernel_observe(kernel, &load->observer);
    return true;
}

static void on_unpacked(const struct scratch_result *result, void *context)
{
    struct waking *waking = context;

    waking->scratch = NULL;
    json_array_append(waking->untold, result->loss);
    json_array_append(waking->not_carried, result->loss);
    for (size_t i = 0; i < waking->count; i++) {
        if (waking->loads[i].kernel && waking->loads[i].is_held_up)
            on_change(KERNEL_READY, &waking->loads[i]);
    }
    timer_start(waking->timer, 0);
}

static void do_nothing(void *context)
{
}

bool waking_begin(struct session *session, struct error *err)
{
    const json_t *manifest = saved_manifest(&session->record);
    const json_t *kernels = json_object_get(manifest, "kernels");

    if (!manifest)
        return true;

    struct waking *waking = session->waking = alloc_zeroed(sizeof(*waking));
    waking->session = session;
    waking->untold = json_array();
    json_array_extend(waking->untold, json_object_get(manifest, "untold"));
    waking->not_carried = json_copy(waking->untold);
    waking->timer = timer_new(session->manager->loop, finish_if_done, waking);
    waking->barrier = (struct barrier){.reached = do_nothing, .is_impatient = true};
    if (!runner_raise(session->runner, &waking->barrier, err))
        return false;
    waking->barrier.after_order = 0; /* an adopted session may have executions already */
    timer_start(waking->timer, 0);
    for (size_t i = 0; i < json_array_size(kernels) && i < ARRAY_LEN(waking->loads); i++) {
        if (!add_load(waking, json_array_get(kernels, i), err))
            return false;
    }
    waking->bundle = json_incref(json_object_get(manifest, "scratch"));
    if (waking->bundle)
        waking->scratch = scratch_unpack(session, waking->bundle, on_unpacked, waking);
    return true;
}
