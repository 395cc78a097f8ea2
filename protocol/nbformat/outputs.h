#pragma once

#include "protocol/base/error.h"
#include "protocol/nbformat/output.h"

/* Folds a cell's IOPub messages into nbformat's list of outputs. It has no limit of its own, and
 * holds about as much as it was given. */
struct outputs;

/* Each MIME item that takes more than `inline_bytes` as JSON is left out of `data`, and described
 * in `metadata.cellblock.references[MIME]` as {url: "PREFIX/INDEX?type=MIME", bytes}. The type is
 * percent-encoded in the URL, and `bytes` is the size of what outputs_item gives. */
struct output_references {
    size_t inline_bytes;
    const char *url_prefix;
};

struct outputs *outputs_new(void);
void outputs_free(struct outputs *outputs);

void outputs_release(struct outputs **outputs);
#define AUTO_OUTPUTS CLEANUP(outputs_release)

/* Takes what output_write_one takes, and ignores other messages. Consecutive streams of one name
 * merge. */
void outputs_add(struct outputs *outputs, struct bytes msg_type, struct bytes content);

/* Adds each output of a JSON list, such as outputs_write makes. */
void outputs_add_list(struct outputs *outputs, struct bytes list);

size_t outputs_count(const struct outputs *outputs);

/* About how much they take as JSON. */
size_t outputs_bytes(const struct outputs *outputs);

/* Says that these are part of a longer list, in which the first has that index. References and
 * outputs_item go by it. */
void outputs_start_at(struct outputs *outputs, size_t index);

/* Appends the JSON list. `references` may be NULL. */
void outputs_write(const struct outputs *outputs, struct buffer *out,
                   const struct output_references *references);

/* Appends all that was sent to the stream of that name, decoded but otherwise as it came. */
void outputs_stream(const struct outputs *outputs, const char *name, struct buffer *out);

/* Appends a plain rendering of everything, for a model to read. Consecutive streams share one
 * terminal, and every other output starts on a new line. An image becomes "[image/png]". */
void outputs_text(const struct outputs *outputs, struct buffer *out);

/* Appends one item of one output, decoded from base64 where nbformat encodes it. With `wanted`
 * NULL, it is the first image, or else the largest item. Streams, errors and faulty base64 come as
 * text/plain. `*mime` is printable ASCII, and is valid until the next call or outputs_free.
 * Fails with ERROR_NOT_FOUND. */
bool outputs_item(struct outputs *outputs, size_t index, const char *wanted, struct buffer *bytes,
                  const char **mime, struct error *err);
