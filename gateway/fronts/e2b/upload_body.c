#include "gateway/fronts/e2b/upload_body.h"

#define ZLIB_CONST

#include <stdlib.h>
#include <zlib.h>

#include "protocol/base/alloc.h"

#define FORM_TYPE "multipart/form-data"
#define INFLATED_BYTES (64 * KIB)

enum {
    GZIP_WINDOW_BITS = 16 + MAX_WBITS
};

struct upload_body {
    struct multipart *form; /* or else it is one file */
    bool has_ended;

    enum part_step last_step;
    struct buffer input;
    z_stream zlib;       /* its input is what is left of the above, gzipped or not */
    char *inflated;      /* NULL unless it is gzipped */
    bool is_at_gzip_end; /* another member may follow */
};

struct upload_body *upload_body_new(const char *content_type, const char *content_encoding,
                                    struct error *err)
{
    bool is_form = content_type && strncasecmp(content_type, FORM_TYPE, strlen(FORM_TYPE)) == 0;
    bool is_encoded = content_encoding && strcasecmp(content_encoding, "identity") != 0;

    if (is_encoded && (is_form || strcasecmp(content_encoding, "gzip") != 0)) {
        error_set(err, ERROR_UNSUPPORTED,
                  "Content-Encoding is not supported, but for gzip on a file that is sent alone");
        return NULL;
    }

    struct multipart *form = is_form ? multipart_new(content_type, err) : NULL;
    if (is_form && !form)
        return NULL;

    struct upload_body *upload_body = alloc_zeroed(sizeof(*upload_body));
    upload_body->form = form;
    upload_body->last_step = PARTS_HUNGRY;
    if (is_encoded) {
        upload_body->inflated = alloc_resize(NULL, INFLATED_BYTES, 1);
        alloc_check(inflateInit2(&upload_body->zlib, GZIP_WINDOW_BITS) == Z_OK ? upload_body
                                                                               : NULL);
    }
    return upload_body;
}

void upload_body_free(struct upload_body *upload_body)
{
    if (!upload_body)
        return;
    if (upload_body->inflated)
        inflateEnd(&upload_body->zlib);
    free(upload_body->inflated);
    buffer_clear(&upload_body->input);
    multipart_free(upload_body->form);
    free(upload_body);
}

void upload_body_feed(struct upload_body *upload_body, struct bytes input)
{
    if (upload_body->form) {
        multipart_feed(upload_body->form, input);
        return;
    }
    upload_body->input.len = 0;
    buffer_append(&upload_body->input, input);
    upload_body->zlib.next_in = (const Bytef *)upload_body->input.data;
    upload_body->zlib.avail_in = (uInt)input.len;
}

void upload_body_end(struct upload_body *upload_body)
{
    upload_body->has_ended = true;
}

/* Leaves `*bytes` empty only when the input is used up. */
static bool inflate_some(struct upload_body *upload_body, struct bytes *bytes, struct error *err)
{
    z_stream *zlib = &upload_body->zlib;

    zlib->next_out = (Bytef *)upload_body->inflated;
    zlib->avail_out = INFLATED_BYTES;
    while (zlib->avail_out > 0 && (zlib->avail_in > 0 || !upload_body->is_at_gzip_end)) {
        if (upload_body->is_at_gzip_end)
            inflateReset(zlib);

        int status = inflate(zlib, Z_NO_FLUSH);
        upload_body->is_at_gzip_end = status == Z_STREAM_END;
        if (status == Z_BUF_ERROR)
            break;
        if (status != Z_OK && status != Z_STREAM_END)
            return error_set(err, ERROR_INVALID, "the body is not gzip: %s",
                             zlib->msg ?: "damaged");
    }
    *bytes = (struct bytes){upload_body->inflated, INFLATED_BYTES - zlib->avail_out};
    return true;
}

static enum part_step next_of_file(struct upload_body *upload_body, struct bytes *bytes,
                                   struct error *err)
{
    *bytes = BYTES("");
    if (upload_body->last_step == PARTS_HUNGRY)
        return upload_body->last_step = PART_BEGINS;
    if (upload_body->last_step == PART_ENDS)
        return PARTS_OVER;
    if (upload_body->inflated) {
        if (!inflate_some(upload_body, bytes, err))
            return PARTS_FAILED;
    } else if (upload_body->zlib.avail_in > 0) {
        *bytes = buffer_bytes(&upload_body->input);
        upload_body->zlib.avail_in = 0;
    }
    if (bytes->len > 0)
        return PART_DATA;
    if (!upload_body->has_ended || (upload_body->inflated && !upload_body->is_at_gzip_end))
        return PARTS_HUNGRY;
    return upload_body->last_step = PART_ENDS;
}

enum part_step upload_body_next(struct upload_body *upload_body, struct bytes *bytes,
                                struct error *err)
{
    enum part_step step = upload_body->form ? multipart_next(upload_body->form, bytes, err)
                                            : next_of_file(upload_body, bytes, err);

    if (step != PARTS_HUNGRY || !upload_body->has_ended)
        return step;
    error_set(err, ERROR_INVALID, "the body ends %s",
              upload_body->form ? "before its closing boundary" : "within its gzip stream");
    return PARTS_FAILED;
}
