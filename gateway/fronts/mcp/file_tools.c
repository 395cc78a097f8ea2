/* The tools that read, write and list a workspace's files. */

#include <inttypes.h>
#include <sys/param.h>

#include "gateway/fronts/mcp/later.h"
#include "gateway/fronts/mcp/line_range.h"
#include "gateway/fronts/mcp/pictures.h"
#include "gateway/fronts/mcp/session_choice.h"
#include "gateway/fronts/mcp/tools.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/json_field.h"
#include "protocol/base/media_type.h"
#include "protocol/base/path.h"
#include "protocol/base/utf8.h"
#include "sessions/policy/public.h"
#include "sessions/workspace/public.h"

/* Even escaped, it stays under 1 MB. */
#define MAX_READ_BYTES (128 * KIB)

enum {
    MIN_READ_BYTES = 4, /* one character */
    PAGE_ENTRIES = 200,
    MAX_MOUNTS_BYTES = 1000,
};

enum encoding {
    AS_TEXT,
    AS_BASE64,
    AS_PICTURE,
    AS_LINES,
};

static bool read_encoding(const struct mcp_call *call, enum encoding *encoding, struct error *err)
{
    const char *name = NULL;

    if (!tool_read_name(call, "encoding", &name, err))
        return false;
    if (name && strcmp(name, "text") != 0 && strcmp(name, "base64") != 0)
        return error_set(err, ERROR_INVALID, "\"encoding\" must be \"text\" or \"base64\"");
    if (name)
        *encoding = strcmp(name, "text") == 0 ? AS_TEXT : AS_BASE64;
    return true;
}

/* Where a tool's "path" lies. Starts as {0}. */
struct site {
    struct found found;
    struct workspace workspace;
    const char *path;
};

static void site_clear(struct site *site)
{
    workspace_clear(&site->workspace);
    found_clear(&site->found);
}

#define AUTO_SITE CLEANUP(site_clear)

static bool find_site(const struct mcp_call *call, struct site *site, struct error *err)
{
    site->path = "";
    if (!json_field_string(call->arguments, "path", &site->path, err) ||
        !choice_find(call, &site->found, err))
        return false;

    const struct profile *profile = found_profile(&site->found, call->mcp->options.profiles);
    site->workspace = ops_workspace_for(call->mcp->manager, &site->found, profile, site->path);
    return true;
}

struct reader {
    struct exchange *exchange;
    struct download *download;
    enum encoding encoding;
    char *path;
    int64_t offset;
    int64_t wanted;
    int64_t size;
    struct buffer bytes;
    struct line_range lines;
};

static void reader_clear(void *context)
{
    struct reader *reader = context;

    download_close(reader->download);
    buffer_clear(&reader->bytes);
    line_range_clear(&reader->lines);
    free(reader->path);
}

static void show_picture(struct reader *reader, struct answer *answer)
{
    answer_note(answer, "An image of %" PRId64 " bytes", reader->size);
    answer->pictures[answer->picture_count++] =
        (struct picture){.type = alloc_string(media_type_of(reader->path)),
                         .bytes = reader->bytes,
                         .original_bytes = (size_t)reader->size,
                         .whereabouts = alloc_format("the file %s", reader->path)};
    reader->bytes = (struct buffer){0};
}

static void refuse_binary(const struct reader *reader, struct bytes start, struct answer *answer)
{
    bool is_wide = bytes_starts_with(start, "\xff\xfe") || bytes_starts_with(start, "\xfe\xff");

    answer_note(answer,
                "A %s file of %" PRId64 " bytes. Open it with run_code, or read it "
                "with encoding base64",
                is_wide ? "UTF-16" : "binary", reader->size);
    answer->is_error = true;
}

static void show_page(const struct reader *reader, struct answer *answer)
{
    struct bytes page = buffer_bytes(&reader->bytes);

    if (reader->encoding == AS_BASE64) {
        base64_encode(page, &answer->text);
    } else if (memchr(page.data, '\0', page.len)) {
        refuse_binary(reader, page, answer);
        return;
    } else {
        if (reader->offset + (int64_t)page.len < reader->size)
            page.len -= utf8_unfinished_len(page);
        buffer_append(&answer->text, page);
        if (!utf8_is_valid(page))
            answer_note(answer, "Bytes that are not UTF-8 are shown as " UTF8_REPLACEMENT);
    }

    int64_t end = reader->offset + (int64_t)page.len;
    if (end < reader->size)
        answer_note(answer, "%" PRId64 " more bytes. Read on with offset %" PRId64,
                    reader->size - end, end);
    else if (page.len == 0)
        answer_note(answer, "The file has %" PRId64 " bytes", reader->size);
}

static void take_lines(struct reader *reader, struct bytes piece)
{
    struct line_range *lines = &reader->lines;

    if (line_range_add(lines, piece) && lines->offset < reader->size) {
        download_read(reader->download, lines->offset, reader->size - lines->offset);
        return;
    }
    if (lines->is_binary)
        refuse_binary(reader, piece, &reader->exchange->answer);
    else
        line_range_show(lines, reader->size, &reader->exchange->answer);
    answer_send(reader->exchange);
}

static void read_on(struct reader *reader)
{
    int64_t have = (int64_t)reader->bytes.len;

    if (have < reader->wanted) {
        download_read(reader->download, reader->offset + have, reader->wanted - have);
        return;
    }
    if (reader->encoding == AS_PICTURE)
        show_picture(reader, &reader->exchange->answer);
    else
        show_page(reader, &reader->exchange->answer);
    answer_send(reader->exchange);
}

static void on_open(void *context, const struct file_entry *entry)
{
    struct reader *reader = context;

    reader->size = entry->status.st_size;
    reader->offset = MIN(reader->offset, reader->size);
    if (reader->encoding == AS_PICTURE)
        reader->wanted = (size_t)reader->size > PICTURE_MAX_BYTES ? 0 : reader->size;
    reader->wanted = MIN(reader->wanted, reader->size - reader->offset);
    if (reader->encoding == AS_LINES)
        take_lines(reader, BYTES(""));
    else
        read_on(reader);
}

static void on_piece(void *context, struct bytes piece)
{
    struct reader *reader = context;

    if (reader->encoding == AS_LINES) {
        take_lines(reader, piece);
        return;
    }
    buffer_append(&reader->bytes, piece);
    read_on(reader);
}

static void on_read_failed(void *context, const struct error *err)
{
    struct reader *reader = context;

    answer_fail(reader->exchange, err);
}

static bool is_picture(const char *path)
{
    const char *type = media_type_of(path);

    return strcmp(type, "image/png") == 0 || strcmp(type, "image/jpeg") == 0 ||
           strcmp(type, "image/gif") == 0;
}

/* Some models fill in every argument, so a 0 is none. Some know -1 as the last line. */
static bool read_line_range(const struct mcp_call *call, struct reader *reader, struct error *err)
{
    int64_t first = 0;
    int64_t last = 0;

    if (!json_field_integer(call->arguments, "start_line", 0, INT64_MAX, &first, err) ||
        !json_field_integer(call->arguments, "end_line", -1, INT64_MAX, &last, err))
        return false;
    if ((first == 0 && last == 0) || reader->encoding == AS_PICTURE)
        return true;
    if (reader->offset > 0 || reader->encoding == AS_BASE64)
        return error_set(err, ERROR_INVALID, "lines cannot be read with \"offset\", or as base64");
    if (last > 0 && last < first)
        return error_set(err, ERROR_INVALID, "\"end_line\" comes before \"start_line\"");
    reader->encoding = AS_LINES;
    reader->lines = (struct line_range){first ?: 1, last > 0 ? last : INT64_MAX,
                                        .max_bytes = (size_t)reader->wanted};
    return true;
}

static bool read_file(const struct mcp_call *call, struct error *err)
{
    static const struct work_class class = {.clear = reader_clear};
    static const struct download_handlers handlers = {on_open, on_piece, on_read_failed};
    struct reader *reader = exchange_begin_work(call->exchange, &class, sizeof(*reader));
    AUTO_SITE struct site site = {0};

    reader->exchange = call->exchange;
    reader->wanted = ANSWER_MAX_TEXT_BYTES;
    if (!json_field_integer(call->arguments, "offset", 0, INT64_MAX, &reader->offset, err) ||
        !json_field_integer(call->arguments, "max_bytes", MIN_READ_BYTES, MAX_READ_BYTES,
                            &reader->wanted, err) ||
        !find_site(call, &site, err))
        return false;
    reader->path = alloc_string(site.path);
    reader->encoding = is_picture(site.path) && reader->offset == 0 ? AS_PICTURE : AS_TEXT;
    if (read_encoding(call, &reader->encoding, err) && read_line_range(call, reader, err))
        reader->download = download_open(&site.workspace, site.path, &handlers, reader, err);
    return reader->download != NULL;
}

const struct tool tool_read_file = {
    "read_file",
    "Read a page of a file, or numbered lines of it. An image comes as an image.",
    TOOL_READS,
    (const struct argument[]){
        {"path", "string", REQUIRED, NULL},
        {"start_line", "integer", OPTIONAL, "From 1"},
        {"end_line", "integer", OPTIONAL, NULL},
        {"offset", "integer", OPTIONAL, "In place of lines, the byte to read from"},
        {"max_bytes", "integer", OPTIONAL, "(24000)"},
        {"encoding", "string", OPTIONAL, "base64 for binary"},
        {0},
    },
    read_file,
};

struct writer {
    struct exchange *exchange;
    struct upload *upload;
};

static void writer_clear(void *context)
{
    struct writer *writer = context;

    upload_cancel(writer->upload);
}

static void on_stored(void *context, const struct file_entry *entry, bool is_new)
{
    struct writer *writer = context;
    AUTO_FREE char *path = home_spell(entry->path);

    writer->upload = NULL;
    writer->exchange->answer.wrote_files = true;
    buffer_format(&writer->exchange->answer.text, "%s %s: %lld bytes.",
                  is_new ? "Created" : "Replaced", path, (long long)entry->status.st_size);
    answer_send(writer->exchange);
}

static void on_write_failed(void *context, const struct error *err)
{
    struct writer *writer = context;

    writer->upload = NULL;
    answer_fail(writer->exchange, err);
}

static void record_write(const struct mcp_call *call, const struct site *site)
{
    const struct record *record = site->found.record;

    ops_audit_file_change(audit_on(record, owner_name(call->client->caller)),
                          (struct file_change){"PUT", site->path, .workspace = record->workspace});
}

static bool write_file(const struct mcp_call *call, struct error *err)
{
    static const struct work_class class = {.clear = writer_clear};
    static const struct upload_handlers handlers = {NULL, on_stored, on_write_failed};
    struct writer *writer = exchange_begin_work(call->exchange, &class, sizeof(*writer));
    AUTO_SITE struct site site = {0};
    AUTO_BUFFER struct buffer decoded = {0};
    enum encoding encoding = AS_TEXT;
    const char *content = "";

    if (!json_field_string(call->arguments, "content", &content, err) ||
        !read_encoding(call, &encoding, err) || !find_site(call, &site, err))
        return false;
    if (encoding == AS_BASE64 && !base64_decode(bytes_of(content), &decoded))
        return error_set(err, ERROR_INVALID, "\"content\" is not base64");

    struct bytes bytes = encoding == AS_BASE64 ? buffer_bytes(&decoded) : bytes_of(content);
    record_write(call, &site);
    writer->exchange = call->exchange;
    writer->upload = upload_start(&site.workspace, site.path, bytes.len, &handlers, writer, err);
    if (!writer->upload)
        return false;
    upload_write(writer->upload, bytes);
    upload_finish(writer->upload);
    return true;
}

const struct tool tool_write_file = {
    "write_file",
    "Create or replace a file, making its directories.",
    TOOL_CHANGES,
    (const struct argument[]){
        {"path", "string", REQUIRED, NULL},
        {"content", "string", REQUIRED, NULL},
        {"encoding", "string", OPTIONAL, "base64 for binary"},
        {0},
    },
    write_file,
};

static void show_entry(const struct file_entry *entry, struct buffer *text)
{
    buffer_add(text, file_entry_name(entry));
    if (S_ISDIR(entry->status.st_mode))
        buffer_add(text, "/\n");
    else if (S_ISREG(entry->status.st_mode))
        buffer_format(text, "\t%lld\n", (long long)entry->status.st_size);
    else
        buffer_format(text, "\t%s\n", file_entry_type(entry));
}

static void describe_listing(struct answer *answer, const struct outcome *outcome)
{
    const struct file_result *result = outcome->files;

    for (size_t i = 0; i < result->count; i++)
        show_entry(&result->entries[i], &answer->text);
    if (result->next)
        answer_note(answer, "There are more. List on with after \"%s\"", result->next);
    else if (result->count == 0)
        answer_note(answer, "No files");
}

/* Not every client shows the instructions, and an empty home would say that there is no project. */
static void name_mounts(const struct jail_mounts *mounts, struct buffer *text)
{
    for (size_t i = 0; i < mounts->count && text->len < MAX_MOUNTS_BYTES; i++) {
        if (!path_beneath(JAIL_HOME, mounts->items[i].jail))
            buffer_format(text, "[The user also shares %s]\n", mounts->items[i].jail);
    }
}

static bool list_files(const struct mcp_call *call, struct error *err)
{
    struct file_request request = {.action = FILE_LIST, .limit = PAGE_ENTRIES};
    AUTO_SITE struct site site = {0};
    AUTO_BUFFER struct buffer mounts = {0};

    if (!tool_read_name(call, "after", &request.after, err) || !find_site(call, &site, err))
        return false;
    request.path = site.path;
    if (!request.after &&
        (!site.path[0] || strcmp(site.path, ".") == 0 || strcmp(site.path, "~") == 0))
        name_mounts(&site.workspace.mounts, &mounts);
    return tool_answer_later(call, ops_file_task(&site.workspace, &request, err), mounts.data,
                             describe_listing);
}

const struct tool tool_list_files = {
    "list_files",
    "List a directory, with sizes.",
    TOOL_READS,
    (const struct argument[]){
        {"path", "string", OPTIONAL, "(~)"},
        {"after", "string", OPTIONAL, "The name to go on from"},
        {0},
    },
    list_files,
};
