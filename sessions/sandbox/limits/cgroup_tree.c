#include "sessions/sandbox/limits/cgroup_tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/string_list.h"
#include "sessions/sandbox/limits/cgroup_place.h"
#include "sessions/sandbox/limits/counter.h"

#define PREFIX "cellblock-"
#define MAX_MOUNTINFO_BYTES (16 * MIB)

enum {
    RETRY_US = 5000,
    CLAIM_ATTEMPTS = 400,
    CLOSE_PATIENCE_MS = 1000,
    GATEWAY_WEIGHT = 1000, /* against 100 for each session */
    V1_PROCESS_SHARES = 1024,
};

static const struct controller {
    const char *name;
    const char *v1_file; /* missing if Linux was built without the means to limit */
    const char *v2_file;
} controllers[CGROUP_CONTROLLERS] = {
    [CGROUP_MEMORY] = {"memory", "memory.limit_in_bytes", "memory.max"},
    [CGROUP_CPU] = {"cpu", "cpu.cfs_quota_us", "cpu.max"},
    [CGROUP_PIDS] = {"pids", "pids.max", "pids.max"},
    [CGROUP_CPUACCT] = {"cpuacct", "cpuacct.usage", "cpu.stat"},
};

bool cgroup_write(const char *group, const char *file, struct error *err, const char *format, ...)
{
    AUTO_FREE char *path = alloc_format("%s/%s", group, file);
    char text[64];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    return file_write(path, text, err);
}

bool cgroup_has(const char *group, const char *file)
{
    AUTO_FREE char *path = alloc_format("%s/%s", group, file);

    return access(path, F_OK) == 0;
}

bool cgroup_make(const char *group, struct error *err)
{
    /* Another user who could open the directory could also lock it. */
    return mkdir(group, 0711) == 0 || errno == EEXIST || error_errno(err, "create %s", group);
}

static void list_children(const char *group, const char *prefix, struct string_list *children)
{
    DIR *listing = opendir(group);

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.' &&
            bytes_starts_with(bytes_of(entry->d_name), prefix)) {
            AUTO_FREE char *path = alloc_format("%s/%s", group, entry->d_name);

            string_list_add(children, path);
        }
    }
    if (listing)
        closedir(listing);
}

static bool remove_once(const char *group)
{
    AUTO_STRINGS struct string_list found = {0};
    bool removed = false;

    string_list_add(&found, group);
    for (size_t i = 0; i < found.count; i++)
        list_children(found.items[i], "", &found);
    for (size_t i = found.count; i > 0; i--)
        removed = rmdir(found.items[i - 1]) == 0 || errno == ENOENT;
    return removed;
}

bool cgroup_remove(const char *group, int patience_ms)
{
    int64_t deadline_ms = clock_now_ms() + patience_ms;

    while (!remove_once(group)) {
        if (clock_now_ms() >= deadline_ms)
            return false;
        usleep(RETRY_US);
    }
    return true;
}

static int lock(const char *group)
{
    AUTO_CLOSE int fd = open(group, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool held = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;

    /* Whoever had the lock before may have removed the cgroup. */
    return held && faccessat(fd, "cgroup.procs", F_OK, 0) == 0 ? fd_take(&fd) : -1;
}

void cgroups_sweep(const struct cgroups *cgroups)
{
    AUTO_STRINGS struct string_list groups = {0};

    for (size_t i = 0; i < cgroups->count; i++)
        list_children(cgroups->trees[i].parent, PREFIX, &groups);
    for (size_t i = 0; i < groups.count; i++) {
        AUTO_CLOSE int fd = lock(groups.items[i]);

        if (fd >= 0)
            remove_once(groups.items[i]);
    }
}

void cgroups_list(const struct cgroups *cgroups, struct string_list *names)
{
    AUTO_STRINGS struct string_list groups = {0};

    for (size_t i = 0; i < cgroups->count; i++)
        list_children(cgroups->trees[i].path, "", &groups);
    for (size_t i = 0; i < groups.count; i++) {
        const char *name = basename(groups.items[i]);

        if (!string_list_has(names, name))
            string_list_add(names, name);
    }
}

/* Until it is locked, the new directory looks abandoned to another gateway's sweep. */
static bool claim(struct cgroup_tree *tree, struct error *err)
{
    for (int i = 0; i < CLAIM_ATTEMPTS; i++) {
        if (!cgroup_make(tree->path, err))
            return false;
        tree->lock_fd = lock(tree->path);
        if (tree->lock_fd >= 0)
            return true;
        usleep(RETRY_US);
    }
    return error_errno(err, "lock %s", tree->path);
}

/* Linux refuses to take a controller from a parent while another gateway there still uses it. Our
 * leaf then stays, empty once we exit, for that gateway to sweep. */
static void move_back(const struct cgroup_tree *tree)
{
    struct error ignored;
    char disable[sizeof(tree->enable)];

    for (size_t i = 0; i < sizeof(disable); i++)
        disable[i] = (char)(tree->enable[i] == '+' ? '-' : tree->enable[i]);
    cgroup_write(tree->path, "cgroup.subtree_control", &ignored, "%s", disable);
    cgroup_write(tree->parent, "cgroup.subtree_control", &ignored, "%s", disable);
    cgroup_write(tree->parent, "cgroup.procs", &ignored, "0");
}

static void close_tree(struct cgroup_tree *tree)
{
    if (tree->has_moved)
        move_back(tree);
    if (tree->lock_fd >= 0)
        cgroup_remove(tree->path, CLOSE_PATIENCE_MS);
    fd_close(&tree->lock_fd);
    free(tree->parent);
    free(tree->path);
    *tree = (struct cgroup_tree){0};
}

static void read_words(const char *group, const char *file, struct string_list *words)
{
    AUTO_FREE char *path = alloc_format("%s/%s", group, file);
    struct counters content;

    counters_read(&content, AT_FDCWD, path);
    for (char *at = content.text; (at = strchr(at, '\n'));)
        *at = ' ';
    string_list_split(words, content.text, ' ');
}

/* On v2, only the root may both hold processes and give controllers to its children. */
static bool vacate_parent(struct cgroup_tree *tree, const char *leaf, struct error *err)
{
    AUTO_STRINGS struct string_list residents = {0};
    AUTO_FREE char *own = alloc_format("%d", getpid());

    if (!cgroup_has(tree->parent, "cgroup.type"))
        return true;
    read_words(tree->parent, "cgroup.procs", &residents);
    for (size_t i = 0; i < residents.count; i++) {
        if (strcmp(residents.items[i], own) != 0)
            return error_set(err, ERROR_CONFLICT, "other processes share %s", tree->parent);
    }
    tree->has_moved = cgroup_make(leaf, err) && cgroup_write(leaf, "cgroup.procs", err, "0");
    return tree->has_moved;
}

static bool enable_controllers(struct cgroup_tree *tree, struct error *err)
{
    AUTO_FREE char *leaf = alloc_format("%s/gateway", tree->path);

    if (!vacate_parent(tree, leaf, err) ||
        !cgroup_write(tree->parent, "cgroup.subtree_control", err, "%s", tree->enable) ||
        !cgroup_write(tree->path, "cgroup.subtree_control", err, "%s", tree->enable))
        return false;
    cgroup_write(leaf, "cpu.weight", &(struct error){0}, "%d", GATEWAY_WEIGHT);
    return true;
}

/* `enable` is NULL on v1, where several controllers may share a hierarchy. */
static const struct cgroup_tree *open_tree(struct cgroups *cgroups, const char *parent,
                                           const char *name, const char *enable, struct error *err)
{
    struct cgroup_tree *tree = cgroups->trees;

    for (; tree < cgroups->trees + cgroups->count; tree++) {
        if (strcmp(tree->parent, parent) == 0)
            return tree;
    }
    *tree = (struct cgroup_tree){.is_v2 = enable != NULL,
                                 .parent = alloc_string(parent),
                                 .path = alloc_format("%s/" PREFIX "%s", parent, name),
                                 .lock_fd = -1};
    snprintf(tree->enable, sizeof(tree->enable), "%s", enable ? enable : "");
    if (!claim(tree, err) || (tree->is_v2 && !enable_controllers(tree, err))) {
        close_tree(tree);
        return NULL;
    }
    cgroups->count++;
    return tree;
}

static void assign(struct cgroups *cgroups, size_t index, const struct cgroup_tree *tree)
{
    const char *file = tree->is_v2 ? controllers[index].v2_file : controllers[index].v1_file;

    if (cgroup_has(tree->path, file))
        cgroups->of[index] = tree;
    else
        error_set(&cgroups->obstacles[index], ERROR_FAILED, "this Linux has no %s", file);
}

static void open_v2(struct cgroups *cgroups, const char *parent, const char *name)
{
    AUTO_STRINGS struct string_list offered = {0};
    AUTO_BUFFER struct buffer enable = {0};
    struct error err;

    read_words(parent, "cgroup.controllers", &offered);
    for (size_t i = 0; i < CGROUP_CPUACCT; i++) {
        if (string_list_has(&offered, controllers[i].name))
            buffer_format(&enable, "+%s ", controllers[i].name);
        else if (!cgroups->host_is_v1)
            error_set(&cgroups->obstacles[i], ERROR_FORBIDDEN, "%s has no %s controller%s", parent,
                      controllers[i].name, cgroup_has(parent, ".") ? "" : ", as it does not exist");
    }
    if (enable.len == 0)
        return;

    const struct cgroup_tree *tree = open_tree(cgroups, parent, name, enable.data, &err);
    for (size_t i = 0; i < CGROUP_CONTROLLERS; i++) {
        if (cgroups->of[i] ||
            (i != CGROUP_CPUACCT && !string_list_has(&offered, controllers[i].name)))
            continue;
        if (tree)
            assign(cgroups, i, tree);
        else
            cgroups->obstacles[i] = err;
    }
}

static void open_v1(struct cgroups *cgroups, size_t index, const char *parent, const char *name)
{
    const struct cgroup_tree *tree =
        open_tree(cgroups, parent, name, NULL, &cgroups->obstacles[index]);

    cgroups->host_is_v1 = true;
    if (tree)
        assign(cgroups, index, tree);

    /* Otherwise all the sessions together would weigh as much as one process beside them. */
    if (tree && index == CGROUP_CPU)
        cgroup_write(tree->path, "cpu.shares", &(struct error){0}, "%ld",
                     V1_PROCESS_SHARES * sysconf(_SC_NPROCESSORS_ONLN));
}

void cgroups_open(struct cgroups *cgroups, const char *name, const char *v2_parent)
{
    AUTO_BUFFER struct buffer own = {0};
    AUTO_BUFFER struct buffer mounts = {0};
    struct error ignored;

    file_read("/proc/self/cgroup", 64 * KIB, &own, &ignored);
    file_read("/proc/self/mountinfo", MAX_MOUNTINFO_BYTES, &mounts, &ignored);
    for (size_t i = 0; i < CGROUP_CONTROLLERS; i++) {
        AUTO_FREE char *parent = cgroup_place(controllers[i].name, own.data, mounts.data);

        error_set(&cgroups->obstacles[i], ERROR_NOT_FOUND, "no %s controller is mounted",
                  controllers[i].name);
        if (parent)
            open_v1(cgroups, i, parent, name);
    }

    AUTO_FREE char *chosen = v2_parent ? alloc_format("0::%s", v2_parent) : NULL;
    AUTO_FREE char *unified = cgroup_place(NULL, chosen ? chosen : own.data, mounts.data);
    if (unified)
        open_v2(cgroups, unified, name);
}

void cgroups_close(struct cgroups *cgroups)
{
    for (size_t i = 0; i < cgroups->count; i++)
        close_tree(&cgroups->trees[i]);
    *cgroups = (struct cgroups){0};
}
