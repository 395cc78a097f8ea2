#pragma once

#include "gateway/fronts/e2b/multipart.h"

/* The files in an upload's body, whichever way they were packed: as a form, or as one file that is
 * bare or gzipped. It yields the steps of a multipart. */
struct parcel;

/* Both headers may be NULL. */
struct parcel *parcel_new(const char *content_type, const char *content_encoding,
                          struct error *err);
void parcel_free(struct parcel *parcel);

/* Only once it is hungry or over, and at the start. */
void parcel_feed(struct parcel *parcel, struct bytes input);

/* The body has ended. It will never be hungry again. */
void parcel_end(struct parcel *parcel);

/* `*bytes` last until the next call of any of these functions. */
enum part_step parcel_next(struct parcel *parcel, struct bytes *bytes, struct error *err);
