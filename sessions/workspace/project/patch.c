#include "sessions/workspace/project/patch.h"

#include <errno.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/utf8.h"
#include "sessions/workspace/place.h"
#include "sessions/workspace/project/hunks.h"
#include "sessions/workspace/project/leaf.h"

#define PIECE_BYTES (256 * KIB)

enum {
    ID_BYTES = 20,
    BINARY_LINE_BYTES = 52,
};

/* One version of a file. */
struct version {
    const char *path;
    const struct leaf *leaf;
    unsigned mode; /* git's; 0 if it is absent */
    size_t size;
    struct buffer held; /* all of it if it may be text, and otherwise the piece last read */
    bool is_whole;
    char id[2 * ID_BYTES + 1];
};

static void version_clear(struct version *version)
{
    buffer_clear(&version->held);
}

static bool read_into(struct version *version, size_t at, size_t len, struct error *err)
{
    AUTO_FREE char *piece = alloc_resize(NULL, len + 1, 1);
    ssize_t got = pread(version->leaf->file.fd, piece, len, (off_t)at);

    if (got < 0)
        return place_explain(err, version->path);
    if ((size_t)got < len)
        return error_set(err, ERROR_CONFLICT, "\"%.512s\" changed while it was read",
                         version->path);
    buffer_clear(&version->held);
    buffer_append(&version->held, (struct bytes){piece, len});
    return true;
}

/* Makes `held` the piece that starts at `at`. */
static bool read_piece(struct version *version, size_t at, struct error *err)
{
    return version->is_whole || read_into(version, at, MIN(PIECE_BYTES, version->size - at), err);
}

/* git applies a binary patch only to the blob that it names. */
static bool find_id(struct version *version, struct error *err)
{
    AUTO_FREE char *head = alloc_format("blob %zu", version->size);
    EVP_MD_CTX *context = alloc_check(EVP_MD_CTX_new());
    unsigned char id[EVP_MAX_MD_SIZE] = {0};
    bool is_well = EVP_DigestInit_ex(context, EVP_sha1(), NULL) ||
                   error_set(err, ERROR_FAILED, "this host's OpenSSL refuses SHA-1");

    if (is_well)
        EVP_DigestUpdate(context, head, strlen(head) + 1);
    for (size_t at = 0; is_well && at < version->size; at += version->held.len) {
        is_well = read_piece(version, at, err);
        EVP_DigestUpdate(context, version->held.data, version->held.len);
    }
    if (is_well && version->mode)
        EVP_DigestFinal_ex(context, id, NULL);
    EVP_MD_CTX_free(context);
    sodium_bin2hex(version->id, sizeof(version->id), id, ID_BYTES);
    return is_well;
}

/* `leaf` is NULL for one that is absent. */
static bool load(struct patch *patch, struct version *version, const struct leaf *leaf,
                 struct error *err)
{
    version->leaf = leaf;
    version->is_whole = true;
    if (leaf && leaf->target) {
        version->mode = 0120000;
        buffer_add(&version->held, leaf->target);
        version->size = version->held.len;
    } else if (leaf) {
        version->mode = leaf->info.st_mode & S_IXUSR ? 0100755 : 0100644;
        version->size = (size_t)leaf->info.st_size;
        version->is_whole = version->size <= PATCH_MAX_TEXT_BYTES;
    }
    if (patch->omits_binary && !version->is_whole)
        return true;
    if (version->size > (size_t)(PATCH_MAX_READ_BYTES - patch->read_bytes))
        return error_set(err, ERROR_TOO_LARGE,
                         "with \"%.512s\", the files in the patch are over %lld MiB; name a path",
                         version->path, (long long)(PATCH_MAX_READ_BYTES / (int64_t)MIB));
    patch->read_bytes += (int64_t)version->size;
    return (!leaf || leaf->target || !version->is_whole ||
            read_into(version, 0, version->size, err)) &&
           (patch->omits_binary || find_id(version, err));
}

static bool is_text(const struct version *version)
{
    struct bytes bytes = buffer_bytes(&version->held);

    return version->is_whole && strlen(bytes.data) == bytes.len && utf8_is_valid(bytes);
}

static bool flush(struct patch *patch, struct buffer *out, struct error *err)
{
    patch->written_bytes += (int64_t)out->len;
    if (patch->is_cancelled && *patch->is_cancelled)
        return error_set(err, ERROR_CONFLICT, "the patch was cancelled");
    if (patch->written_bytes > patch->max_bytes)
        return error_set(err, ERROR_TOO_LARGE, "the patch is over %lld MiB; name a path",
                         (long long)(patch->max_bytes / (int64_t)MIB));
    if (!fd_write_all(patch->fd, buffer_bytes(out), err)) {
        errno = err->errnum;
        return place_explain(err, "the patch");
    }
    buffer_clear(out);
    return true;
}

/* As a C string, if it has anything but plain ASCII. */
static void write_name(const char *prefix, const char *path, struct buffer *out)
{
    AUTO_BUFFER struct buffer escaped = {0};

    for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
        if (*at < ' ' || *at > '~')
            buffer_format(&escaped, "\\%03o", *at);
        else
            buffer_format(&escaped, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    }

    const char *quote = strpbrk(buffer_bytes(&escaped).data, "\\ ") ? "\"" : "";
    buffer_format(out, "%s%s%s%s", quote, prefix, buffer_bytes(&escaped).data, quote);
}

static void write_side(const char *prefix, const struct version *version, struct buffer *out)
{
    if (version->mode)
        write_name(prefix, version->path, out);
    else
        buffer_add(out, "/dev/null");
}

/* A letter for the length, and then five digits for each four bytes. */
static void write_base85_line(const unsigned char *bytes, size_t len, struct buffer *out)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";
    char line[2 + BINARY_LINE_BYTES / 4 * 5];
    size_t end = 0;

    line[end++] = digits[9 + len];
    for (size_t at = 0; at < len; at += 4, end += 5) {
        uint32_t group = 0;

        for (size_t i = at; i < at + 4; i++)
            group = group << 8 | (i < len ? bytes[i] : 0);
        for (size_t i = 5; i-- > 0; group /= 85)
            line[end + i] = digits[group % 85];
    }
    line[end++] = '\n';
    buffer_append(out, (struct bytes){line, end});
}

static void end_deflation(z_stream *stream)
{
    deflateEnd(stream);
}

static bool write_literal(struct patch *patch, struct version *version, struct buffer *out,
                          struct error *err)
{
    unsigned char line[BINARY_LINE_BYTES];
    CLEANUP(end_deflation) z_stream stream = {.next_out = line, .avail_out = sizeof(line)};
    int status = deflateInit(&stream, Z_BEST_SPEED);

    buffer_format(out, "literal %zu\n", version->size);
    for (size_t at = 0; status == Z_OK || status == Z_BUF_ERROR;) {
        if (stream.avail_in == 0 && at < version->size) {
            if (!flush(patch, out, err) || !read_piece(version, at, err))
                return false;
            stream.next_in = (const unsigned char *)version->held.data;
            stream.avail_in = (uInt)version->held.len;
            at += version->held.len;
        }
        status = deflate(&stream, at == version->size ? Z_FINISH : Z_NO_FLUSH);
        if (stream.avail_out == 0 || (status == Z_STREAM_END && stream.avail_out < sizeof(line))) {
            write_base85_line(line, sizeof(line) - stream.avail_out, out);
            stream.next_out = line;
            stream.avail_out = sizeof(line);
        }
    }
    buffer_add(out, "\n");
    return status == Z_STREAM_END || error_set(err, ERROR_FAILED, "zlib failed with %d", status);
}

static void write_head(const struct version *old, const struct version *new, struct buffer *out)
{
    buffer_add(out, "diff --git ");
    write_name("a/", old->path, out);
    buffer_add(out, " ");
    write_name("b/", new->path, out);
    if (!old->mode)
        buffer_format(out, "\nnew file mode %o\n", new->mode);
    else if (!new->mode)
        buffer_format(out, "\ndeleted file mode %o\n", old->mode);
    else if (old->mode != new->mode)
        buffer_format(out, "\nold mode %o\nnew mode %o\n", old->mode, new->mode);
    else
        buffer_add(out, "\n");
}

static void write_index(const struct version *old, const struct version *new, struct buffer *out)
{
    buffer_format(out, "index %s..%s", old->id, new->id);
    if (old->mode == new->mode)
        buffer_format(out, " %o", old->mode);
    buffer_add(out, "\n");
}

static bool write_body(struct patch *patch, struct version *old, struct version *new,
                       struct buffer *out, struct error *err)
{
    bool are_text = is_text(old) && is_text(new);

    if (!are_text && !patch->omits_binary) {
        buffer_add(out, "GIT binary patch\n");
        return write_literal(patch, new, out, err) && write_literal(patch, old, out, err);
    }
    buffer_add(out, are_text ? "--- " : "Binary files ");
    write_side("a/", old, out);
    buffer_add(out, are_text ? "\n+++ " : " and ");
    write_side("b/", new, out);
    buffer_add(out, are_text ? "\n" : " differ\n");
    if (are_text)
        hunks_write(buffer_bytes(&old->held), buffer_bytes(&new->held), out);
    return true;
}

static bool write_file(struct patch *patch, const char *path, const struct leaf *old_leaf,
                       const struct leaf *new_leaf, struct error *err)
{
    CLEANUP(version_clear) struct version old = {.path = path};
    CLEANUP(version_clear) struct version new = {.path = path};
    AUTO_BUFFER struct buffer out = {0};

    if (!load(patch, &old, old_leaf, err) || !load(patch, &new, new_leaf, err))
        return false;

    bool has_same_id = old.id[0] && strcmp(old.id, new.id) == 0;
    bool has_same_bytes = old.is_whole && new.is_whole
                              ? bytes_equal(buffer_bytes(&old.held), buffer_bytes(&new.held))
                              : has_same_id;

    if (has_same_bytes && old.mode == new.mode)
        return true;
    write_head(&old, &new, &out);
    if (!patch->omits_binary && !has_same_id)
        write_index(&old, &new, &out);
    return (has_same_bytes || write_body(patch, &old, &new, &out, err)) && flush(patch, &out, err);
}

static bool write_path(struct patch *patch, int old_fd, int new_fd, const char *path,
                       struct error *err)
{
    AUTO_LEAF(old);
    AUTO_LEAF(new);

    if (!leaf_open(&old, old_fd, path) || !leaf_open(&new, new_fd, path))
        return place_explain(err, path);

    const struct leaf *before = leaf_has_content(&old.info) ? &old : NULL;
    const struct leaf *after = leaf_has_content(&new.info) ? &new : NULL;

    if (before && after && !old.target != !new.target)
        return write_file(patch, path, before, NULL, err) &&
               write_file(patch, path, NULL, after, err);
    return write_file(patch, path, before, after, err);
}

bool patch_write(struct patch *patch, int old_fd, int new_fd, const struct change_list *list,
                 struct error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        if (!write_path(patch, old_fd, new_fd, list->items[i].path, err))
            return false;
    }
    return true;
}
