#include "sessions/workspace/edit.h"

#include <errno.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "sessions/workspace/attributes.h"
#include "sessions/workspace/draft.h"
#include "sessions/workspace/file_clock.h"
#include "sessions/workspace/job.h"
#include "sessions/workspace/space.h"

enum {
    MAX_ATTEMPTS = 10,
    MAX_TICK_MS = 10,
};

struct file_edit {
    struct job job;
    LIST_ENTRY(file_edit) entry; /* the newest is first */
    int64_t limit_bytes;
    unsigned attempts;
    void (*done)(void *context, const struct edit_result *result, const struct error *err);
    void *context;

    /* The step's own. */
    struct buffer old;
    struct buffer new;
    bool is_everywhere;
    struct draft *draft;
    struct edit_result result;
};

static void clear(struct job *job)
{
    struct file_edit *edit = (struct file_edit *)job;

    draft_free(edit->draft);
    buffer_clear(&edit->old);
    buffer_clear(&edit->new);
}

/* Before Linux 6.13, a write in the same tick as the last one would leave the file's times alone.
 */
static void await_next_tick(const struct stat *original)
{
    int64_t changed_us =
        (int64_t)original->st_ctim.tv_sec * 1000000 + original->st_ctim.tv_nsec / 1000;

    for (int i = 0; i < MAX_TICK_MS && file_clock_advance_us() <= changed_us; i++)
        usleep(1000);
}

static bool compose(struct file_edit *edit, int fd, size_t size, struct buffer *changed,
                    struct error *err)
{
    const struct job *job = &edit->job;
    struct replacement wish = {buffer_bytes(&edit->old), buffer_bytes(&edit->new),
                               edit->is_everywhere};

    if (size > REPLACEMENT_MAX_BYTES) {
        return error_set(err, ERROR_TOO_LARGE, "\"%.512s\" is over %zu MiB; change it with code",
                         job->path, REPLACEMENT_MAX_BYTES / MIB);
    }

    AUTO_FREE char *text = alloc_zeroed(size + 1);
    size_t len = 0;
    for (ssize_t got = 1; len < size && got > 0; len += (size_t)got) {
        got = read(fd, text + len, size - len);
        if (got < 0)
            return place_explain(err, job->path);
    }
    return replacement_apply(&wish, (struct bytes){text, len}, changed, &edit->result.replaced,
                             err) ||
           error_wrap(err, "\"%.512s\" is unchanged", job->path);
}

/* The group is kept where we have the right to give it. */
static bool inherit(int from, const struct stat *original, int to)
{
    (void)!fchown(to, (uid_t)-1, original->st_gid);
    return attributes_copy_extended(from, to, &(int64_t){0});
}

static bool perform(struct job *job, struct error *err)
{
    struct file_edit *edit = (struct file_edit *)job;
    AUTO_DRAFT struct draft *draft = TAKE(edit->draft);
    AUTO_BUFFER struct buffer changed = {0};
    struct stat original;

    /* While it is open, no other file can have its inode's number. */
    AUTO_CLOSE int fd = place_open_file(&job->reach, job->path, &original, err);
    if (fd < 0)
        return false;
    await_next_tick(&original);
    edit->result.other_names = original.st_nlink > 1 ? original.st_nlink - 1 : 0;
    return compose(edit, fd, (size_t)original.st_size, &changed, err) &&
           draft_open(draft, &job->reach, job->path, changed.len, err) &&
           (inherit(fd, &original, draft_fd(draft)) || place_explain(err, job->path)) &&
           draft_write(draft, &job->reach, buffer_bytes(&changed), err) &&
           draft_store(draft, &job->reach, job->path, (struct draft_ending){.original = &original},
                       &(struct stat){0}, &(bool){false}, err);
}

static void conclude(struct job *job, const struct error *err);

static void attempt(struct file_edit *edit)
{
    struct job *job = &edit->job;

    edit->attempts++;
    edit->draft = draft_new(job, space_retain(job->host, job->directory), edit->limit_bytes);
    job_run(job, perform, conclude);
}

static void give_turn(struct workspaces *host, const char *directory)
{
    struct file_edit *oldest = NULL;
    struct file_edit *edit;

    LIST_FOREACH (edit, &host->edits, entry) {
        if (strcmp(edit->job.directory, directory) == 0)
            oldest = edit;
    }
    if (oldest && oldest->attempts == 0)
        attempt(oldest);
}

void file_edit_cancel(struct file_edit *edit)
{
    LIST_REMOVE(edit, entry);
    give_turn(edit->job.host, edit->job.directory);
    job_drop(&edit->job);
}

static void conclude(struct job *job, const struct error *err)
{
    struct file_edit *edit = (struct file_edit *)job;
    bool was_overtaken = err && err->errnum == ESTALE;
    struct error conflict;

    if (was_overtaken && edit->attempts < MAX_ATTEMPTS) {
        attempt(edit);
        return;
    }
    if (was_overtaken) {
        error_set(&conflict, ERROR_CONFLICT, "\"%.512s\" is being written to", job->path);
        err = &conflict;
    }
    edit->done(edit->context, err ? NULL : &edit->result, err);
    file_edit_cancel(edit);
}

struct file_edit *file_edit_start(const struct workspace *workspace, const char *path,
                                  const struct replacement *wish,
                                  void (*done)(void *context, const struct edit_result *result,
                                               const struct error *err),
                                  void *context, struct error *err)
{
    struct file_edit *edit = job_new(sizeof(*edit), workspace, path, clear, err);

    if (!edit)
        return NULL;
    edit->limit_bytes = workspace->limit_bytes;
    buffer_append(&edit->old, wish->old);
    buffer_append(&edit->new, wish->new);
    edit->is_everywhere = wish->is_everywhere;
    edit->result.path = edit->job.path;
    edit->done = done;
    edit->context = context;
    LIST_INSERT_HEAD(&workspace->host->edits, edit, entry);
    give_turn(workspace->host, workspace->directory);
    return edit;
}
