#include "protocol/ipc/guest_plan.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/ipc/jail_plan.h"

enum {
    KERNEL_BYTES = 96 * MIB,
    BYTES_PER_TABLE_BYTE = 32, /* Linux's tables grow with the memory that they describe */
};

static const char *const names[ISOLATION_COUNT] = {"jail", "vm"};

const char *isolation_name(enum isolation kind)
{
    return names[kind];
}

bool isolation_parse(const char *name, enum isolation *kind, struct error *err)
{
    for (*kind = 0; *kind < ISOLATION_COUNT; ++*kind) {
        if (strcmp(name, names[*kind]) == 0)
            return true;
    }
    *kind = ISOLATION_JAIL;
    return error_set(err, ERROR_INVALID, "\"isolation\" must be \"jail\" or \"vm\"");
}

struct guest_plan guest_plan_copy(const struct guest_plan *plan)
{
    return (struct guest_plan){plan->kind, plan->is_emulated, alloc_string(plan->runtime)};
}

void guest_plan_clear(struct guest_plan *plan)
{
    alloc_replace(&plan->runtime, NULL);
}

json_t *guest_plan_to_json(const struct guest_plan *plan)
{
    if (plan->kind == ISOLATION_JAIL)
        return NULL;
    return json_pack("{ss sb so}", "kind", names[plan->kind], "is_emulated", plan->is_emulated,
                     "runtime", json_lossy_string(plan->runtime));
}

bool guest_plan_from_json(const json_t *json, struct guest_plan *plan, struct error *err)
{
    const char *kind = "";
    const char *runtime = "";

    if (!json)
        return true;
    if (!json_field_string(json, "kind", &kind, err) || !isolation_parse(kind, &plan->kind, err) ||
        !json_field_bool(json, "is_emulated", &plan->is_emulated, err) ||
        !json_field_string(json, "runtime", &runtime, err))
        return false;
    plan->runtime = alloc_string(runtime);
    return runtime[0] == '/' || error_set(err, ERROR_INVALID, "a runtime needs an absolute path");
}

const char *guest_find_monitor(void)
{
    static const char *const places[] = {"/usr/local/bin/qemu-system-x86_64",
                                         "/usr/bin/qemu-system-x86_64"};

    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        if (access(places[i], X_OK) == 0)
            return places[i];
    }
    return NULL;
}

int64_t guest_machine_bytes(int64_t memory_bytes)
{
    int64_t bytes = memory_bytes + memory_bytes / BYTES_PER_TABLE_BYTE + KERNEL_BYTES;

    return roundup(bytes, (int64_t)(2 * MIB));
}

json_t *guest_describe_limits(const struct jail_plan *plan)
{
    const struct jail_limits *limits = &plan->limits;
    json_int_t cpus = (json_int_t)limits->cpus + ((double)(int64_t)limits->cpus < limits->cpus);

    return json_pack("{sI sI sI sI sI sI sI}", "memory_bytes", (json_int_t)limits->memory_bytes,
                     "tmp_bytes", (json_int_t)plan->tmp_bytes, "cpus", cpus, "processes",
                     (json_int_t)limits->guest_processes, "open_files",
                     (json_int_t)limits->open_files, "file_bytes", (json_int_t)limits->file_bytes,
                     "most_file_bytes", (json_int_t)limits->most_file_bytes);
}

/* As a jail places them: installations last, and otherwise the shorter path first. */
static size_t rank(const struct jail_mount *mount)
{
    return strlen(mount->jail) + (mount->kind == JAIL_MOUNT_PREFIX ? PATH_MAX : 0);
}

json_t *guest_describe_mounts(const struct jail_mounts *mounts)
{
    json_t *list = json_array();

    for (size_t i = 0; i < mounts->count; i++) {
        const struct jail_mount *mount = &mounts->items[i];
        const char *access = mount->kind == JAIL_MOUNT_PREFIX      ? "fixed"
                             : mount->kind == JAIL_MOUNT_READ_ONLY ? "ro"
                                                                   : "rw";
        size_t place = 0;

        for (size_t j = 0; j < i; j++)
            place += rank(&mounts->items[j]) <= rank(mount);
        json_array_insert_new(list, place,
                              json_pack("{ss ss}", "path", mount->jail, "access", access));
    }
    return list;
}
