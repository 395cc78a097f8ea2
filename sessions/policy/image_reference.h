#pragma once

#include <stdbool.h>

#include "protocol/base/error.h"

/* Where an OCI image is. These are its forms:
 *
 *   [docker://][HOST[:PORT]/]NAME[:TAG][@sha256:HEX]    completed as Docker does
 *   oci:PATH[:TAG]                                      a folder in the OCI layout
 *   oci-archive:PATH[:TAG]                              a tar file of one
 *   docker-archive:PATH[:NAME:TAG]                      what `docker save` writes
 *
 * Starts as {0}. Clear it afterwards, whatever the result of reading it. */
struct image_reference {
    const char *transport; /* skopeo's name for it */
    char *host;            /* NULL for a file */
    char *name;            /* the repository, or the file's absolute path */
    char *tag;             /* or NULL; always NULL beside a digest */
    char *digest;          /* or NULL */
};

/* A relative PATH lies under `base`, and is refused if that is NULL. */
bool image_reference_read(struct image_reference *reference, const char *text, const char *base,
                          struct error *err);

/* The same forms, in which * stands for anything within HOST, NAME, PATH or TAG. A pattern with
 * neither tag nor digest matches all, and "*" is every image in every registry. */
bool image_pattern_read(struct image_reference *pattern, const char *text, const char *base,
                        struct error *err);
bool image_pattern_matches(const struct image_reference *pattern,
                           const struct image_reference *reference);

/* Its one spelling, which reads back the same. The caller frees it. */
char *image_reference_format(const struct image_reference *reference);

bool image_digest_is_valid(const char *text);

void image_reference_clear(struct image_reference *reference);
#define AUTO_IMAGE_REFERENCE CLEANUP(image_reference_clear)
