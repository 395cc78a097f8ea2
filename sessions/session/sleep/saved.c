#include "sessions/session/sleep/saved.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/worker.h"
#include "sessions/session/private.h"

json_t *saved_manifest(const struct record *record)
{
    return json_object_get(record->settings, SAVED_SETTING);
}

static json_t *kernels_of(const struct record *record)
{
    return json_object_get(saved_manifest(record), "kernels");
}

static const char *text_of(const json_t *kernels, size_t index, const char *key)
{
    return json_string_value(json_object_get(json_array_get(kernels, index), key));
}

/* SIZE_MAX if no kernel has that value. */
static size_t find(const struct record *record, const char *key, const char *value)
{
    const json_t *kernels = kernels_of(record);

    for (size_t i = 0; i < json_array_size(kernels); i++) {
        if (strcmp(text_of(kernels, i, key) ?: "", value) == 0)
            return i;
    }
    return SIZE_MAX;
}

json_t *saved_kernel(const struct record *record, const char *kernel_id)
{
    return json_array_get(kernels_of(record), find(record, "id", kernel_id));
}

json_t *saved_model(const struct record *record)
{
    const json_t *manifest = saved_manifest(record);

    return manifest ? json_pack("{sO sO}", "bytes", json_object_get(manifest, "bytes"),
                                "not_carried", json_object_get(manifest, "not_carried"))
                    : NULL;
}

static bool fail(struct error *err, const char *doing)
{
    error_errno(err, "%s", doing);
    if (err->errnum == ENOSPC || err->errnum == EDQUOT)
        err->kind = ERROR_NO_SPACE;
    return false;
}

static bool make_folder(const struct manager *manager, const char *id, struct error *err)
{
    return mkdirat(manager->state->saved_fd, id, 0700) == 0 || errno == EEXIST ||
           fail(err, "make a folder for the variables");
}

int saved_create_file(const struct manager *manager, const char *id, const char *name,
                      struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/%s", id, name);

    if (!make_folder(manager, id, err))
        return -1;

    int fd = openat(manager->state->saved_fd, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        fail(err, "make a file for the variables");
    return fd;
}

int saved_open_file(const struct manager *manager, const char *id, const char *name,
                    struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/%s", id, name);
    int fd = openat(manager->state->saved_fd, path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        fail(err, "open their file");
    return fd;
}

bool saved_share_files(const struct manager *manager, const struct record *from, const char *to,
                       struct error *err)
{
    const json_t *kernels = kernels_of(from);
    int saved_fd = manager->state->saved_fd;

    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const char *name = text_of(kernels, i, "file");

        if (!name)
            continue;

        AUTO_FREE char *old_path = alloc_format("%s/%s", from->id.text, name);
        AUTO_FREE char *new_path = alloc_format("%s/%s", to, name);
        if (!make_folder(manager, to, err))
            return false;
        if (linkat(saved_fd, old_path, saved_fd, new_path, 0) < 0)
            return fail(err, "link the saved variables");
    }
    return true;
}

struct tidying {
    int saved_fd;
    struct uuid id;
    struct string_list stale;
    bool keeps_any;
};

static void tidy(void *context)
{
    AUTO_FREE struct tidying *tidying = context;
    AUTO_CLOSE int folder_fd =
        openat(tidying->saved_fd, tidying->id.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    for (size_t i = 0; folder_fd >= 0 && i < tidying->stale.count; i++)
        unlinkat(folder_fd, tidying->stale.items[i], 0);
    if (folder_fd >= 0 && tidying->keeps_any && fsync(folder_fd) == 0)
        fsync(tidying->saved_fd);
    string_list_clear(&tidying->stale);
}

/* The names are read here, so that the thread cannot meet a file of a later save. */
void saved_tidy(struct manager *manager, const struct record *record)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(manager->state->saved_fd, record->id.text, &entries, NULL, NULL);

    if (count < 0)
        return;

    struct tidying *tidying = alloc_zeroed(sizeof(*tidying));
    *tidying = (struct tidying){.saved_fd = manager->state->saved_fd, .id = record->id};
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;

        if (find(record, "file", name) != SIZE_MAX)
            tidying->keeps_any = true;
        else if (uuid_is_valid(name))
            string_list_add(&tidying->stale, name);
        free(entries[i]);
    }
    workers_run_for(manager->copiers, record->owner, tidy, NULL, tidying);
}

bool saved_drop_kernel(struct manager *manager, const struct record *record, const char *kernel_id,
                       struct error *err)
{
    json_t *manifest = saved_manifest(record);
    json_int_t bytes =
        json_integer_value(json_object_get(saved_kernel(record, kernel_id), "bytes"));

    if (json_array_remove(kernels_of(record), find(record, "id", kernel_id)) < 0)
        return true;
    json_object_set_new(
        manifest, "bytes",
        json_integer(json_integer_value(json_object_get(manifest, "bytes")) - bytes));
    if (json_array_size(kernels_of(record)) == 0)
        json_object_del(record->settings, SAVED_SETTING);
    if (!record_save_settings(manager->store, record, err))
        return false;
    saved_tidy(manager, record);
    return true;
}
