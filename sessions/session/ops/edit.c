#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/session/ops/coding.h"
#include "sessions/session/ops/internal.h"
#include "sessions/session/ops/system.h"

struct edit_wait {
    struct pending base;
    struct file_edit *edit;
};

static void on_done(void *wait, const struct edit_result *result, const struct error *err)
{
    pending_finish(wait, &(struct outcome){.failure = err, .edit = result});
}

static void cancel(struct pending *pending)
{
    file_edit_cancel(((struct edit_wait *)pending)->edit);
}

static bool read_text(const json_t *arguments, const char *key, const char **out, struct error *err)
{
    return json_field_require(arguments, key, err) && json_field_string(arguments, key, out, err);
}

struct pending *ops_edit_file(struct manager *manager, const struct owner *caller,
                              const struct found *found, const struct profiles *profiles,
                              const json_t *arguments, struct error *err)
{
    const struct record *record = found->record;
    const char *path = "";
    const char *old = "";
    const char *new = "";
    bool is_everywhere = false;

    if (!ops_check_caller(record, caller, err) || !read_text(arguments, "path", &path, err) ||
        !read_text(arguments, "old", &old, err) || !read_text(arguments, "new", &new, err) ||
        !json_field_bool(arguments, "all", &is_everywhere, err))
        return NULL;
    if (found->session)
        session_touch(found->session);
    ops_audit_file_change(audit_on(record, owner_name(caller)),
                          (struct file_change){"POST", path, .workspace = record->workspace});

    AUTO_WORKSPACE struct workspace workspace =
        ops_workspace_for(manager, found, found_profile(found, profiles), path);
    AUTO_FREE struct edit_wait *wait = pending_new(sizeof(*wait), cancel);
    struct replacement wish = {bytes_of(old), bytes_of(new), is_everywhere};

    wait->edit = file_edit_start(&workspace, path, &wish, on_done, wait, err);
    return wait->edit ? &TAKE(wait)->base : NULL;
}
