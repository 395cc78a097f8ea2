#include "gateway/server/local_state.h"

#include <dirent.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gateway/server/unapplied.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/tree.h"
#include "protocol/base/uuid.h"
#include "sessions/policy/public.h"
#include "sessions/workspace/public.h"

/* The file that marks a directory whose command has ended. Its time of modification is when the
 * directory may go, so one that stays costs later commands a single stat. */
#define EXPIRY "expiry"

/* A directory younger than this may belong to a process that has yet to lock it. */
enum {
    NEW_FOR_S = 60
};

static const char *const workspace_parents[] = {"workspaces", "named/" OWNER_ADMIN};
static const char *const lasting_parts[] = {"workspaces",         "named",         "lock", EXPIRY,
                                            LOCAL_STATE_REPLACED, UNAPPLIED_FOLDER};

static void remove_path(const char *path)
{
    struct error err;

    if (!tree_remove(AT_FDCWD, path, &err))
        log_warning(NULL, "%s", err.message);
}

/* Adds the paths of what is in a directory. One that is absent holds nothing. */
static bool list(const char *directory, struct string_list *paths)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(directory, &entries, NULL, NULL);

    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = alloc_format("%s/%s", directory, entries[i]->d_name);

        if (strcmp(entries[i]->d_name, ".") != 0 && strcmp(entries[i]->d_name, "..") != 0)
            string_list_add(paths, path);
        free(entries[i]);
    }
    return count >= 0 || access(directory, F_OK) < 0;
}

static bool is_lasting(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(lasting_parts); i++) {
        if (strcmp(strrchr(path, '/') + 1, lasting_parts[i]) == 0)
            return true;
    }
    return false;
}

static void note_expiry(const char *directory, int64_t expiry_us)
{
    AUTO_FREE char *path = alloc_format("%s/" EXPIRY, directory);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct timespec expiry = {expiry_us / 1000000, expiry_us % 1000000 * 1000};

    /* Without the file, a later command takes the directory for a killed one's, and tries again. */
    if (fd >= 0 && futimens(fd, (struct timespec[]){expiry, expiry}) < 0)
        unlink(path);
}

static bool has_part(const char *directory, const char *name)
{
    AUTO_FREE char *path = alloc_format("%s/%s", directory, name);

    return access(path, F_OK) == 0;
}

/* Removes all but the workspaces that hold files, whose paths it adds to `kept`. */
static void retire(const char *directory, int64_t expiry_us, struct string_list *kept)
{
    AUTO_STRINGS struct string_list workspaces = {0};
    AUTO_STRINGS struct string_list parts = {0};

    for (size_t i = 0; i < ARRAY_LEN(workspace_parents); i++) {
        AUTO_FREE char *parent = alloc_format("%s/%s", directory, workspace_parents[i]);

        if (!list(parent, &workspaces))
            return;
    }
    for (size_t i = 0; i < workspaces.count; i++) {
        if (expiry_us > clock_wall_us() && disk_walk_finds_files(AT_FDCWD, workspaces.items[i]))
            string_list_add(kept, workspaces.items[i]);
        else
            remove_path(workspaces.items[i]);
    }
    if (kept->count == 0 && !has_part(directory, LOCAL_STATE_REPLACED) &&
        !has_part(directory, UNAPPLIED_FOLDER)) {
        remove_path(directory);
        return;
    }
    list(directory, &parts);
    for (size_t i = 0; i < parts.count; i++) {
        if (!is_lasting(parts.items[i]))
            remove_path(parts.items[i]);
    }
    note_expiry(directory, expiry_us);
}

static int64_t modified_us(const struct stat *info)
{
    return info->st_mtim.tv_sec * 1000000 + info->st_mtim.tv_nsec / 1000;
}

static int64_t expiry_from_now(double retention_s)
{
    return clock_wall_us() + (int64_t)(retention_s * 1e6);
}

/* A process that was killed could not retire its own. */
static void review(const char *directory, const struct config *config)
{
    AUTO_FREE char *expiry = alloc_format("%s/" EXPIRY, directory);
    struct stat info;
    bool is_retired = lstat(expiry, &info) == 0;

    if (is_retired && modified_us(&info) > clock_wall_us())
        return;

    AUTO_FREE char *lock_path = alloc_format("%s/lock", directory);
    AUTO_CLOSE int lock = open(lock_path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_STRINGS struct string_list kept = {0};

    if (lock < 0 || fstat(lock, &info) < 0 ||
        (!is_retired && clock_wall_us() - modified_us(&info) < NEW_FOR_S * INT64_C(1000000)) ||
        flock(lock, LOCK_EX | LOCK_NB) < 0)
        return;
    if (is_retired) {
        remove_path(directory);
        return;
    }
    apply_recover(directory);
    unapplied_save(directory, &config->profiles, false);
    retire(directory, expiry_from_now(config->manager.retention.age_s), &kept);
}

char *local_state_choose(struct config *config, const char *key)
{
    AUTO_FREE char *parent = alloc_format("%s/local", config->manager.state_dir);
    AUTO_STRINGS struct string_list earlier = {0};
    const char *temporary = getenv("TMPDIR");

    /* It may hold a server's token. */
    string_list_add(&config->secrets, config->manager.state_dir);
    if (!file_make_directories(parent, 0700, &(struct error){0}))
        return alloc_format("%s/cellblock-%s", temporary ? temporary : "/tmp", uuid_new().text);
    list(parent, &earlier);
    for (size_t i = 0; i < earlier.count; i++)
        review(earlier.items[i], config);
    if (!key)
        return alloc_format("%s/%s", parent, uuid_new().text);

    unsigned char digest[crypto_generichash_BYTES_MIN];
    char name[2 * sizeof(digest) + 1];
    crypto_generichash(digest, sizeof(digest), (const unsigned char *)key, strlen(key), NULL, 0);
    return alloc_format("%s/%s", parent,
                        sodium_bin2hex(name, sizeof(name), digest, sizeof(digest)));
}

void local_state_begin(const char *directory)
{
    AUTO_FREE char *expiry = alloc_format("%s/" EXPIRY, directory);

    unlink(expiry);
}

void local_state_end(const char *directory, const struct config *config)
{
    AUTO_STRINGS struct string_list kept = {0};
    int64_t expiry_us = expiry_from_now(config->manager.retention.age_s);

    unapplied_save(directory, &config->profiles, true);
    retire(directory, expiry_us, &kept);
    for (size_t i = 0; i < kept.count; i++) {
        fprintf(stderr, "cellblock: the files in the session's home stay in %s until %.16sZ\n",
                kept.items[i], clock_format(expiry_us).text);
    }
}
