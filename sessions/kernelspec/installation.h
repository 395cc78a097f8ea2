#pragma once

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"
#include "protocol/ipc/jail_plan.h"

/* Where a kernel's program is installed, and so what of the host its jail must hold. */
struct installation {
    struct string_list argv;   /* the spec's, with the program made absolute */
    struct string_list path;   /* directories to put in front of the jail's PATH */
    struct string_list env;    /* NAME=VALUE that activating the prefix would set */
    struct jail_mounts mounts; /* beyond the system directories; all JAIL_MOUNT_PREFIX */
};

/* Fills a zeroed `out` for the kernelspec in `spec_dir`, whose argv already has {resource_dir}
 * replaced. Clear `out` afterwards, whatever the result. Runs no program. */
bool installation_find(const char *spec_dir, const struct string_list *argv,
                       struct installation *out, struct error *err);

void installation_clear(struct installation *installation);
