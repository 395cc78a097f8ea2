#include "gateway/fronts/mcp/host_copy.h"

#include <inttypes.h>

#include "gateway/fronts/common/file_link.h"
#include "protocol/base/alloc.h"

#define WORKSPACE "shared"

struct copying {
    struct exchange *exchange;
    struct workspace target;
    struct download *download;
    struct upload *upload;
    int64_t size;
    int64_t offset;
    bool is_reading;
};

static void clear(void *context)
{
    struct copying *copying = context;

    download_close(copying->download);
    upload_cancel(copying->upload);
    workspace_clear(&copying->target);
}

static void advance(void *context)
{
    struct copying *copying = context;

    if (copying->offset == copying->size) {
        upload_finish(copying->upload);
    } else if (!copying->is_reading && upload_has_room(copying->upload)) {
        copying->is_reading = true;
        download_read(copying->download, copying->offset, copying->size - copying->offset);
    }
}

static void on_piece(void *context, struct bytes piece)
{
    struct copying *copying = context;

    upload_write(copying->upload, piece);
    copying->offset += (int64_t)piece.len;
    copying->is_reading = false;
    advance(copying);
}

static void on_stored(void *context, const struct file_entry *entry, bool is_new)
{
    struct copying *copying = context;
    struct answer *answer = &copying->exchange->answer;
    AUTO_FREE char *path = alloc_format("%s/%s", copying->target.directory, entry->path);
    AUTO_BUFFER struct buffer url = {0};

    copying->upload = NULL;
    buffer_add(&url, "file://");
    file_link_add_path(&url, path);
    buffer_format(&answer->text,
                  "Give the user this path on their machine: %s\nIt is a copy of %" PRId64
                  " bytes, which stays for %.4g days after this server exits.",
                  path, copying->size, copying->exchange->mcp->options.retention_s / 86400);
    answer_set_link(answer, url.data, file_entry_name(entry));
    answer_send(copying->exchange);
}

static void on_unread(void *context, const struct error *err)
{
    struct copying *copying = context;

    answer_fail(copying->exchange, err);
}

static void on_unwritten(void *context, const struct error *err)
{
    struct copying *copying = context;

    copying->upload = NULL;
    answer_fail(copying->exchange, err);
}

static void on_open(void *context, const struct file_entry *entry)
{
    static const struct upload_handlers handlers = {advance, on_stored, on_unwritten};
    struct copying *copying = context;
    AUTO_FREE char *path =
        alloc_format("%s/%s", copying->exchange->answer.session.text, entry->path);
    struct error err;

    copying->size = entry->status.st_size;
    copying->upload =
        upload_start(&copying->target, path, (uint64_t)copying->size, &handlers, copying, &err);
    if (!copying->upload)
        answer_fail(copying->exchange, &err);
}

bool host_copy_answer(const struct mcp_call *call, const struct workspace *workspace,
                      const char *path, struct error *err)
{
    static const struct work_class class = {.clear = clear};
    static const struct download_handlers handlers = {on_open, on_piece, on_unread};
    struct copying *copying = exchange_begin_work(call->exchange, &class, sizeof(*copying));
    const char *owner = owner_name(call->client->caller);

    copying->exchange = call->exchange;
    if (!named_create(workspace->host, owner, WORKSPACE, &(bool){false}, err) ||
        !named_locate(workspace->host, owner, WORKSPACE, &copying->target, err))
        return false;
    copying->target.limit_bytes = workspace->limit_bytes;
    copying->download = download_open(workspace, path, &handlers, copying, err);
    return copying->download != NULL;
}
