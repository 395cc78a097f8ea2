#include "sessions/sandbox/template/template.h"

#include <stdlib.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/packet.h"
#include "protocol/base/path.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"
#include "sessions/sandbox/jail_call.h"

enum {
    MAX_TEMPLATES = 8, /* one more ends the one that is needed least */
    RETRY_MS = 60 * 1000,
    HELPER_TIMEOUT_MS = 10 * 1000,
    ARGV_TAIL = 4, /* -m LAUNCHER -f FILE */
};

struct template
{
    TAILQ_ENTRY(template) entry;
    struct templates *home;
    struct profile *profile;
    char *spec_name;
    struct jail_plan plan;
    int pidfd;
    int socket;
    struct watch *watch;
    struct timer *timer;
    LIST_HEAD(, template_wait) waits;
    bool was_sought; /* by a kernel, before it was ready */

    enum {
        BUILDING,
        LATE, /* kernels no longer wait for it */
        READY,
        FAILED
    } state;
    struct error failure;
};

struct templates {
    struct templates_plan plan;
    int outer;
    struct error obstacle;       /* if there is no outer namespace */
    struct string_list writable; /* host paths that some profile's sessions can change */
    TAILQ_HEAD(template_list, template) all; /* the latest used first */
    size_t count;
};

void template_cancel_wait(struct template_wait *wait)
{
    if (wait->is_waiting)
        LIST_REMOVE(wait, entry);
    wait->is_waiting = false;
}

static void wake_all(struct template *template)
{
    struct template_wait *wait;

    while ((wait = LIST_FIRST(&template->waits))) {
        template_cancel_wait(wait);
        timer_start(wait->timer, 0);
    }
}

static void end_process(struct template *template)
{
    watch_free(TAKE(template->watch));
    fd_close(&template->socket);
    child_kill(template->pidfd);
    fd_close(&template->pidfd);
}

static void template_free(struct template *template)
{
    TAILQ_REMOVE(&template->home->all, template, entry);
    template->home->count--;
    wake_all(template);
    end_process(template);
    timer_free(template->timer);
    jail_plan_clear(&template->plan);
    profile_release(template->profile);
    free(template->spec_name);
    free(template);
}

static void lose(struct template *template)
{
    struct templates *home = template->home;

    if (template->state == READY)
        home->plan.on_loss(template->profile, template->spec_name, home->plan.context);
    template_free(template);
}

static void fail(struct template *template)
{
    error_wrap(&template->failure, "its template could not be built");
    log_warning(NULL, "kernel \"%s\" starts cold in profile \"%s\": %s", template->spec_name,
                template->profile->name, template->failure.message);
    template->state = FAILED;
    end_process(template);
    wake_all(template);
    timer_start(template->timer, RETRY_MS);
}

static void on_readable(void *context)
{
    struct template *template = context;
    AUTO_JSON json_t *answer = packet_receive(template->socket, NULL, &template->failure);
    const char *refusal = json_string_value(json_object_get(answer, "error"));
    const char *notice = json_string_value(json_object_get(answer, "notice"));

    if (template->state == READY) {
        log_info(NULL, "the template for kernel \"%s\" has ended or gone stale",
                 template->spec_name);
        lose(template);
    } else if (!answer || refusal) {
        error_set(&template->failure, ERROR_FAILED, "%s", refusal ? refusal : "Python exited");
        fail(template);
    } else {
        if (notice)
            log_info(NULL, "kernel \"%s\" runs as stock ipykernel: %s", template->spec_name,
                     notice);
        log_debug(NULL, "the template for kernel \"%s\" is ready", template->spec_name);
        template->state = READY;
        timer_stop(template->timer);
        wake_all(template);
    }
}

static void on_timer(void *context)
{
    struct template *template = context;

    if (template->state == BUILDING) {
        template->state = LATE;
        wake_all(template);
    } else {
        template_free(template);
    }
}

static struct template *choose_least_needed(const struct templates *templates)
{
    struct template *each;

    TAILQ_FOREACH_REVERSE(each, &templates->all, template_list, entry)
    {
        if (each->profile->is_on_demand)
            return each;
    }
    return TAILQ_LAST(&templates->all, template_list);
}

/* Takes over what is in `plan`. */
static struct template *template_new(struct templates *templates, struct profile *profile,
                                     const char *spec_name, struct jail_plan *plan)
{
    struct template *template = alloc_zeroed(sizeof(*template));

    if (templates->count == MAX_TEMPLATES)
        lose(choose_least_needed(templates));
    TAILQ_INSERT_HEAD(&templates->all, template, entry);
    templates->count++;
    template->home = templates;
    template->profile = profile_retain(profile);
    template->spec_name = alloc_string(spec_name);
    template->plan = *plan;
    *plan = (struct jail_plan){0};
    error_set(&template->failure, ERROR_UNAVAILABLE, "its template is still being built");
    template->timer = timer_new(templates->plan.loop, on_timer, template);
    timer_start(template->timer, templates->plan.patience_ms);
    template->pidfd = jail_call_spawn(&template->plan, &(struct rights){{templates->outer}, 1},
                                      &template->socket, &template->failure);
    if (template->pidfd >= 0 && fd_set_nonblocking(template->socket, &template->failure))
        template->watch =
            watch_readable(templates->plan.loop, template->socket, on_readable, template);
    else
        fail(template);
    return template;
}

static const char *word_at(const json_t *argv, size_t index)
{
    return json_string_value(json_array_get(argv, index));
}

static bool is_plain_option(const char *word)
{
    return (bytes_starts_with(bytes_of(word), "-X") && word[2]) || strcmp(word, "-u") == 0 ||
           strcmp(word, "-B") == 0 || strcmp(word, "-s") == 0;
}

bool template_suits(const struct launch *launch)
{
    const json_t *argv = json_object_get(launch->request, "argv");

    if (json_array_size(argv) <= ARGV_TAIL)
        return false;

    size_t tail = json_array_size(argv) - ARGV_TAIL;
    for (size_t i = 1; i < tail; i++) {
        if (!is_plain_option(word_at(argv, i)))
            return false;
    }
    return bytes_starts_with(bytes_of(basename(word_at(argv, 0))), "python") &&
           strcmp(word_at(argv, tail), "-m") == 0 &&
           (strcmp(word_at(argv, tail + 1), "ipykernel_launcher") == 0 ||
            strcmp(word_at(argv, tail + 1), "ipykernel") == 0) &&
           strcmp(word_at(argv, tail + 2), "-f") == 0 &&
           strcmp(word_at(argv, tail + 3), "{connection_file}") == 0;
}

static bool check_source(const struct templates *templates, const char *path, struct error *err)
{
    for (size_t i = 0; path && i < templates->writable.count; i++) {
        const char *writable = templates->writable.items[i];

        if (path_beneath(writable, path) || path_beneath(path, writable))
            return error_set(err, ERROR_FORBIDDEN,
                             "sessions can write to %s, and a template runs no code of theirs",
                             path);
    }
    return true;
}

static bool may_have_one(const struct templates *templates, const struct profile *profile,
                         const struct launch *launch, struct error *err)
{
    if (!profile->is_warm)
        return error_set(err, ERROR_FORBIDDEN, "the profile turns warm starts off");
    if (profile->is_retired)
        return error_set(err, ERROR_CONFLICT, "its profile has been reloaded since it began");
    if (profile->activation.kernel && strcmp(profile->activation.kernel, launch->spec_name) == 0)
        return error_set(
            err, ERROR_FORBIDDEN,
            "its Python is one of the session's packages, and a template runs no code of theirs");
    if (!template_suits(launch))
        return error_set(err, ERROR_INVALID, "its command is not `python -m ipykernel_launcher`");
    if (templates->outer < 0) {
        *err = templates->obstacle;
        return false;
    }
    for (size_t i = 0; i < launch->mounts.count; i++) {
        AUTO_FREE char *real = realpath(launch->mounts.items[i].host, NULL);

        if (!check_source(templates, real, err))
            return false;
    }
    return check_source(templates, profile->root ? profile->root : "/usr", err);
}

static void plan_template(const struct templates *templates, const struct profile *profile,
                          const struct launch *launch, struct jail_plan *plan)
{
    const json_t *argv = json_object_get(launch->request, "argv");
    size_t tail = json_array_size(argv) - ARGV_TAIL;

    plan->action = JAIL_TEMPLATE;
    plan->host_id = templates->plan.ids->first;
    plan->root = alloc_string(profile->root);
    plan->gpus = json_incref(profile->gpus.libraries);
    plan->limits.memory_bytes = profile->limits.memory_mb * (int64_t)MIB;
    plan->limits.cpus = profile->limits.cpus;
    jail_mounts_extend(&plan->mounts, &launch->mounts);
    string_list_extend(&plan->env, &launch->common_env);
    for (size_t i = 0; i <= tail; i++)
        string_list_add(&plan->argv, word_at(argv, i));
    string_list_add(&plan->argv, "cellblock_seed");
    string_list_add(&plan->argv, word_at(argv, tail + 1));
    string_list_extend(&plan->argv, &profile->preload);
}

static bool plans_are_equal(const struct jail_plan *left, const struct jail_plan *right)
{
    AUTO_JSON json_t *one = jail_plan_to_json(left);
    AUTO_JSON json_t *other = jail_plan_to_json(right);

    return json_equal(one, other);
}

static struct template *find_or_build(struct templates *templates, struct profile *profile,
                                      const struct launch *launch)
{
    CLEANUP(jail_plan_clear) struct jail_plan plan = {0};
    struct template *template;

    plan_template(templates, profile, launch, &plan);
    TAILQ_FOREACH (template, &templates->all, entry) {
        if (template->profile == profile && strcmp(template->spec_name, launch->spec_name) == 0)
            break;
    }
    if (template && !plans_are_equal(&template->plan, &plan))
        lose(TAKE(template)); /* the kernelspec has changed */
    if (!template)
        return template_new(templates, profile, launch->spec_name, &plan);
    TAILQ_REMOVE(&templates->all, template, entry);
    TAILQ_INSERT_HEAD(&templates->all, template, entry);
    return template;
}

struct template *templates_find(struct templates *templates, struct profile *profile,
                                const struct launch *launch, struct template_wait *wait,
                                struct error *err)
{
    if (!may_have_one(templates, profile, launch, err))
        return NULL;

    struct template *template = find_or_build(templates, profile, launch);
    if (template->state == READY)
        return template;
    *err = template->failure;

    /* One cold start is quicker than the preloads, and a token may want no second kernel. */
    bool is_first = !template->was_sought && profile->is_on_demand;
    template->was_sought = true;
    wait->is_waiting = template->state == BUILDING && !is_first;
    if (wait->is_waiting)
        LIST_INSERT_HEAD(&template->waits, wait, entry);
    return NULL;
}

bool template_order(struct template *template, const struct rights *rights, uid_t host_id,
                    struct error *err)
{
    uid_t user = host_ids_outer_name(template->home->plan.ids, host_id);
    AUTO_JSON json_t *order = host_id ? json_pack("{sI}", "user", (json_int_t)user) : json_object();

    return packet_send(template->socket, order, rights, err) ||
           error_wrap(err, "its template took no order");
}

int templates_namespace(const struct templates *templates, const struct profile *profile)
{
    return profile->is_warm ? templates->outer : -1;
}

/* This blocks, for a few milliseconds as the gateway starts. */
static int make_outer_namespace(const struct host_ids *ids, struct error *err)
{
    struct jail_plan plan = {
        .action = JAIL_OUTER, .host_id = ids->first, .host_id_count = ids->count};
    CLEANUP(rights_close) struct rights rights = {0};
    AUTO_CLOSE int socket = -1;
    AUTO_CLOSE int helper = jail_call_spawn(&plan, NULL, &socket, err);

    if (helper < 0)
        return -1;
    if (!child_await(helper, HELPER_TIMEOUT_MS))
        child_kill(helper);

    AUTO_JSON json_t *answer = jail_call_read_answer(socket, &rights, err);
    return answer && rights.count == 1 ? fd_take(&rights.fds[0]) : -1;
}

void templates_distrust(struct templates *templates, const struct jail_mounts *mounts)
{
    for (size_t i = 0; i < mounts->count; i++) {
        const char *host = mounts->items[i].host;

        if (mounts->items[i].kind == JAIL_MOUNT_READ_WRITE &&
            !string_list_has(&templates->writable, host))
            string_list_add(&templates->writable, host);
    }
}

void templates_forget(struct templates *templates, const struct profile *profile)
{
    for (struct template *each = TAILQ_FIRST(&templates->all), *next; each; each = next) {
        next = TAILQ_NEXT(each, entry);
        if (each->profile == profile)
            template_free(each);
    }
}

void templates_reset(struct templates *templates, const struct profiles *profiles)
{
    while (!TAILQ_EMPTY(&templates->all))
        template_free(TAILQ_FIRST(&templates->all));
    string_list_clear(&templates->writable);
    for (size_t i = 0; i < profiles->count; i++)
        templates_distrust(templates, &profiles->items[i]->mounts);
}

struct templates *templates_new(const struct templates_plan *plan, const struct profiles *profiles)
{
    struct templates *templates = alloc_zeroed(sizeof(*templates));

    *templates = (struct templates){.plan = *plan, .outer = -1};
    TAILQ_INIT(&templates->all);
    templates_reset(templates, profiles);
    if (plan->is_brief)
        error_set(&templates->obstacle, ERROR_FAILED, "a template would not pay for one kernel");
    else
        templates->outer = make_outer_namespace(plan->ids, &templates->obstacle);
    return templates;
}

void templates_free(struct templates *templates)
{
    if (!templates)
        return;
    templates_reset(templates, &(struct profiles){0});
    fd_close(&templates->outer);
    free(templates);
}
