#include "sessions/session/fork/carriage.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "sessions/kernel/public.h"
#include "sessions/session/private.h"

enum {
    BYTES_PER_MEMORY_BYTE = 2,
    TIMEOUTS_PER_LOAD = 4, /* it imports what the save only named */
};

static void on_done(const struct transfer_result *result, const struct error *err, void *context)
{
    struct carriage *carriage = context;
    struct operation *operation = carriage->operation;

    carriage->transfer = NULL;
    if (err)
        operation_fail(operation, err);
    if (operation->has_failed)
        return;
    carriage->bytes = result->bytes;
    operation_leave_all(operation, result->not_carried);
    carriage->next(operation);
}

static bool save(struct carriage *carriage, struct error *err)
{
    const struct operation *operation = carriage->operation;
    const struct manager *manager = operation->manager;
    int64_t most = session_limits(operation->session)->memory_mb * (int64_t)MIB;
    struct statvfs disk;

    carriage->file = open(manager->state->path, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (carriage->file < 0 || fstatvfs(carriage->file, &disk) < 0)
        return error_errno(err, "make a file for the variables");

    int64_t room = (int64_t)(disk.f_bavail * disk.f_frsize) - manager_reserve_bytes(manager);
    struct transfer_plan plan = {.fd = carriage->file,
                                 .max_bytes = MAX(MIN(most * BYTES_PER_MEMORY_BYTE, room), 1),
                                 .timeout_s = manager->save_timeout_s,
                                 .done = on_done,
                                 .context = carriage};
    carriage->transfer = transfer_save(operation->kernel, plan, err);
    return carriage->transfer != NULL;
}

void carriage_save(struct carriage *carriage, struct operation *operation, operation_step *next)
{
    struct error err;

    carriage->operation = operation;
    carriage->next = next;
    if (!save(carriage, &err))
        operation_fail(operation, &err);
}

void carriage_load(struct carriage *carriage, struct kernel *kernel, operation_step *next)
{
    struct operation *operation = carriage->operation;
    struct transfer_plan plan = {.fd = carriage->file,
                                 .timeout_s =
                                     operation->manager->save_timeout_s * TIMEOUTS_PER_LOAD,
                                 .done = on_done,
                                 .context = carriage};
    struct error err;

    carriage->next = next;
    if (carriage->bytes == 0)
        next(operation);
    else if (!(carriage->transfer = transfer_load(kernel, plan, &err)))
        operation_fail(operation, &err);
}

void carriage_clear(struct carriage *carriage)
{
    transfer_cancel(TAKE(carriage->transfer));
    fd_close(&carriage->file);
}
