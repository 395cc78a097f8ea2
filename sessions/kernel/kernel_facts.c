/* What others may ask about a kernel. */

#include "sessions/kernel/kernel_state.h"
#include <string.h>

const char *kernel_state(const struct kernel *kernel)
{
    if (kernel->goal != GOAL_RUN)
        return "dead";
    if (kernel->phase != PHASE_RUNNING)
        return kernel->has_run ? "restarting" : "starting";
    return kernel_is_busy(kernel) ? "busy" : "idle";
}

const char *kernel_id(const struct kernel *kernel)
{
    return kernel->id;
}

uint32_t kernel_number(const struct kernel *kernel)
{
    return kernel->number;
}

const struct kernelspec *kernel_spec(const struct kernel *kernel)
{
    return kernel->spec;
}

int64_t kernel_last_activity_us(const struct kernel *kernel)
{
    return kernel->last_activity_us;
}

bool kernel_is_busy(const struct kernel *kernel)
{
    return kernel->phase < PHASE_RUNNING || activity_is_busy(&kernel->activity);
}

bool kernel_is_starting(const struct kernel *kernel)
{
    return kernel->goal == GOAL_RUN && kernel->phase != PHASE_RUNNING;
}

bool kernel_is_stopping(const struct kernel *kernel)
{
    return kernel->phase == PHASE_STOPPING;
}

struct starter *kernel_starter(struct kernel *kernel)
{
    return &kernel->starter;
}

bool kernel_is_leaving(const struct kernel *kernel)
{
    return kernel->goal == GOAL_LEAVE;
}

bool kernel_may_have_state(const struct kernel *kernel)
{
    const char *source = kernel->starter.source ?: "";

    return kernel->has_state || strcmp(source, "fork") == 0 || strcmp(source, "checkpoint") == 0;
}

void kernel_note_state(struct kernel *kernel)
{
    kernel->has_state = true;
}

unsigned kernel_interrupts(const struct kernel *kernel)
{
    return kernel->interrupts;
}

bool kernel_is_abandoning(const struct kernel *kernel)
{
    return kernel->is_abandoning;
}

bool kernel_is_responsive(const struct kernel *kernel)
{
    return !kernel->silent;
}

const struct death *kernel_death(const struct kernel *kernel)
{
    return kernel->death.reason ? &kernel->death : NULL;
}

const char *kernel_untold_death(const struct kernel *kernel)
{
    return kernel->death_untold ? kernel->death.text : NULL;
}

void kernel_restore_untold_death(struct kernel *kernel, const char *text)
{
    death_set(&kernel->death, NULL, "%s", text);
    kernel->death_untold = true;
}

const struct author *kernel_author(const struct kernel *kernel)
{
    return &kernel->author;
}

void kernel_observe(struct kernel *kernel, struct observer *observer)
{
    observers_add(&kernel->observers, observer);
}

struct internal_requests *kernel_internal_requests(struct kernel *kernel)
{
    return &kernel->internal_requests;
}
