#include "sessions/sandbox/limits/internal.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>

#include "protocol/base/clock.h"
#include "protocol/ipc/control.h"

#define CEILING_NOTE(limiter, name) \
    ((limiter)->limits.name < (limiter)->ceilings.name ? "" : DEATH_AT_CEILING)

enum {
    EVIDENCE_MS = 3000,
    SHELL_SIGNAL_BASE = 128,
};

static bool is_fresh(const struct evidence *evidence)
{
    return evidence->unclaimed > 0 && clock_now_ms() - evidence->at_ms < EVIDENCE_MS;
}

void evidence_add(struct evidence *evidence, int64_t count)
{
    evidence->unclaimed = count + (is_fresh(evidence) ? evidence->unclaimed : 0);
    evidence->total += count;
    evidence->at_ms = clock_now_ms();
}

void evidence_follow(struct evidence *evidence, int64_t total)
{
    if (total > evidence->total)
        evidence_add(evidence, total - evidence->total);
}

static bool claim(struct evidence *evidence)
{
    if (!is_fresh(evidence))
        return false;
    evidence->unclaimed--;
    return true;
}

static void catch_up(struct limiter *limiter, enum cgroup_figure figure, struct evidence *evidence)
{
    int64_t total;

    if (cgroup_session_read(&limiter->host->cgroups, limiter->id.text, figure, &total))
        evidence_follow(evidence, total);
}

/* What a guest says of its own limits. It can mislead only about its own session's deaths. */
static void hear(const json_t *outcome, const char *key, struct evidence *evidence)
{
    int64_t count = MIN(json_integer_value(json_object_get(outcome, key)), CONTROL_MAX_COMMANDS);
    int64_t hosts_total = evidence->total;

    if (count > 0)
        evidence_add(evidence, count);
    evidence->total = hosts_total;
}

/* A kernel that a shell script started shows its signal in the script's exit code. */
static int64_t signal_of(const json_t *outcome)
{
    int64_t code = json_integer_value(json_object_get(outcome, "code"));

    return code > SHELL_SIGNAL_BASE ? code - SHELL_SIGNAL_BASE
                                    : json_integer_value(json_object_get(outcome, "signal"));
}

static void blame_disk(const struct limiter *limiter, struct death *death)
{
    if (limiter->disk.killed_for_reserve)
        death_set(death, "disk",
                  "it kept writing with less than %" PRId64 " MiB free on the host "
                  "(disk_reserve_mb)",
                  limiter->host->reserve_bytes / (int64_t)MIB);
    else
        death_set(death, "disk",
                  "the session's files passed its disk limit of %" PRId64 " MiB (disk_mb); delete "
                  "some before writing more%s",
                  limiter->limits.disk_mb, CEILING_NOTE(limiter, disk_mb));
}

void limiter_explain(struct limiter *limiter, const json_t *outcome, bool was_restarting,
                     struct death *death)
{
    int64_t signal = signal_of(outcome);
    struct death plain = *death;

    if (json_object_get(outcome, "killed_for"))
        return;
    catch_up(limiter, FIGURE_OOM_KILLS, &limiter->memory_kills);
    catch_up(limiter, FIGURE_REFUSED_FORKS, &limiter->refused_forks);
    hear(outcome, "memory_kills", &limiter->memory_kills);
    hear(outcome, "refused_forks", &limiter->refused_forks);

    if (signal == SIGKILL && claim(&limiter->disk_kills)) {
        blame_disk(limiter, death);
    } else if (signal == SIGKILL && claim(&limiter->memory_kills)) {
        death_set(death, "memory",
                  "the session passed its memory limit of %" PRId64 " MiB (memory_mb)%s",
                  limiter->limits.memory_mb, CEILING_NOTE(limiter, memory_mb));

        /* It fitted before, so the memory is held by something that outlives kernels. */
        if (was_restarting)
            timer_start(limiter->renewal, 0);
    } else if (signal == SIGXFSZ && !limiter->has_quota) {
        death_set(death, "disk",
                  "it wrote a file past the disk limit of %" PRId64 " MiB (disk_mb)%s",
                  limiter->limits.disk_mb, CEILING_NOTE(limiter, disk_mb));
    } else if (signal != SIGKILL && claim(&limiter->refused_forks)) {
        limiter->refused_forks.unclaimed = 0;
        death_set(death, "pids",
                  "the session reached its limit of %" PRId64 " processes and threads (pids), and "
                  "then: %.800s%s",
                  limiter->limits.pids, plain.text, CEILING_NOTE(limiter, pids));
    }
}
