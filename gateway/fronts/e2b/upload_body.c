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

struct parcel {
    struct multipart *form; /* or else it is one file */
    bool has_ended;

    enum part_step last_step;
    struct buffer input;
    z_stream zlib;       /* its input is what is left of the above, gzipped or not */
    char *inflated;      /* NULL unless it is gzipped */
    bool is_at_gzip_end; /* another member may follow */
};

struct parcel *parcel_new(const char *content_type, const char *content_encoding, struct error *err)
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

    struct parcel *parcel = alloc_zeroed(sizeof(*parcel));
    parcel->form = form;
    parcel->last_step = PARTS_HUNGRY;
    if (is_encoded) {
        parcel->inflated = alloc_resize(NULL, INFLATED_BYTES, 1);
        alloc_check(inflateInit2(&parcel->zlib, GZIP_WINDOW_BITS) == Z_OK ? parcel : NULL);
    }
    return parcel;
}

void parcel_free(struct parcel *parcel)
{
    if (!parcel)
        return;
    if (parcel->inflated)
        inflateEnd(&parcel->zlib);
    free(parcel->inflated);
    buffer_clear(&parcel->input);
    multipart_free(parcel->form);
    free(parcel);
}

void parcel_feed(struct parcel *parcel, struct bytes input)
{
    if (parcel->form) {
        multipart_feed(parcel->form, input);
        return;
    }
    parcel->input.len = 0;
    buffer_append(&parcel->input, input);
    parcel->zlib.next_in = (const Bytef *)parcel->input.data;
    parcel->zlib.avail_in = (uInt)input.len;
}

void parcel_end(struct parcel *parcel)
{
    parcel->has_ended = true;
}

/* Leaves `*bytes` empty only when the input is used up. */
static bool inflate_some(struct parcel *parcel, struct bytes *bytes, struct error *err)
{
    z_stream *zlib = &parcel->zlib;

    zlib->next_out = (Bytef *)parcel->inflated;
    zlib->avail_out = INFLATED_BYTES;
    while (zlib->avail_out > 0 && (zlib->avail_in > 0 || !parcel->is_at_gzip_end)) {
        if (parcel->is_at_gzip_end)
            inflateReset(zlib);

        int status = inflate(zlib, Z_NO_FLUSH);
        parcel->is_at_gzip_end = status == Z_STREAM_END;
        if (status == Z_BUF_ERROR)
            break;
        if (status != Z_OK && status != Z_STREAM_END)
            return error_set(err, ERROR_INVALID, "the body is not gzip: %s",
                             zlib->msg ?: "damaged");
    }
    *bytes = (struct bytes){parcel->inflated, INFLATED_BYTES - zlib->avail_out};
    return true;
}

static enum part_step next_of_file(struct parcel *parcel, struct bytes *bytes, struct error *err)
{
    *bytes = BYTES("");
    if (parcel->last_step == PARTS_HUNGRY)
        return parcel->last_step = PART_BEGINS;
    if (parcel->last_step == PART_ENDS)
        return PARTS_OVER;
    if (parcel->inflated) {
        if (!inflate_some(parcel, bytes, err))
            return PARTS_FAILED;
    } else if (parcel->zlib.avail_in > 0) {
        *bytes = buffer_bytes(&parcel->input);
        parcel->zlib.avail_in = 0;
    }
    if (bytes->len > 0)
        return PART_DATA;
    if (!parcel->has_ended || (parcel->inflated && !parcel->is_at_gzip_end))
        return PARTS_HUNGRY;
    return parcel->last_step = PART_ENDS;
}

enum part_step parcel_next(struct parcel *parcel, struct bytes *bytes, struct error *err)
{
    enum part_step step =
        parcel->form ? multipart_next(parcel->form, bytes, err) : next_of_file(parcel, bytes, err);

    if (step != PARTS_HUNGRY || !parcel->has_ended)
        return step;
    error_set(err, ERROR_INVALID, "the body ends %s",
              parcel->form ? "before its closing boundary" : "within its gzip stream");
    return PARTS_FAILED;
}
