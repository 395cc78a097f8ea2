#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/string_list.h"

/* The texts to hide in one host's responses. Each is overwritten with as many '*', so that lengths
 * and offsets stay true. Case does not matter. Starts as {0}, which hides nothing. */
struct proxy_mask {
    struct string_list forms; /* in lower case */
    size_t reach;             /* how far one can extend past any of its bytes */
    bool is_inner[256];       /* whether a form might hold the byte */
};

/* Adds the value as it is, in base64, in a URL and in JSON. */
void proxy_mask_add(struct proxy_mask *mask, const char *value);

/* The same for the value of a header: what follows its scheme, and a long password within that. */
void proxy_mask_add_header(struct proxy_mask *mask, const char *value);

void proxy_mask_clear(struct proxy_mask *mask);

/* For text that is complete. */
void proxy_mask_apply(const struct proxy_mask *mask, struct bytes text, struct buffer *out);

/* For text that comes in pieces. Starts as {.mask}. */
struct proxy_masking {
    const struct proxy_mask *mask;
    struct buffer held;
    struct buffer folded; /* the same bytes as they came, in lower case */
};

/* Holds back the last word, as far as a form could reach. */
void proxy_masking_feed(struct proxy_masking *masking, struct bytes input, struct buffer *out);

/* Gives up what is held, and is ready for another text. */
void proxy_masking_end(struct proxy_masking *masking, struct buffer *out);

void proxy_masking_clear(struct proxy_masking *masking);
