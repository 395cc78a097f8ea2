#pragma once

#include "gateway/fronts/e2b/multipart.h"

/* The files in an upload's body, whichever way they were packed: as a form, or as one file that is
 * bare or gzipped. It yields the steps of a multipart. */
struct upload_body;

/* Both headers may be NULL. */
struct upload_body *upload_body_new(const char *content_type, const char *content_encoding,
                                    struct error *err);
void upload_body_free(struct upload_body *upload_body);

/* Only once it is hungry or over, and at the start. */
void upload_body_feed(struct upload_body *upload_body, struct bytes input);

/* The body has ended. It will never be hungry again. */
void upload_body_end(struct upload_body *upload_body);

/* `*bytes` last until the next call of any of these functions. */
enum part_step upload_body_next(struct upload_body *upload_body, struct bytes *bytes,
                                struct error *err);
