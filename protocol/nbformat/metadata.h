#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"
#include "protocol/jupyter/kernelspec.h"

/* The metadata of notebooks and cells, as raw JSON (see json_raw.h). */

enum metadata_owner {
    METADATA_OF_NOTEBOOK,
    METADATA_OF_CODE,
    METADATA_OF_MARKDOWN,
    METADATA_OF_RAW,
};

/* Appends metadata that nbformat's schema accepts. Keys that the schema does not know pass through
 * as bytes. Of those that it knows, null or empty ones and repeated tags are dropped, a missing
 * name is filled in, and any other fault is ERROR_INVALID. Keys that Jupyter never saves, such as
 * `trusted`, are dropped. Absent or null metadata is empty. */
bool metadata_clean(enum metadata_owner owner, struct bytes metadata, struct buffer *out,
                    struct error *err);

/* Each gives NULL if the metadata does not say. The caller frees them. */
char *metadata_kernel_name(struct bytes of_notebook);
char *metadata_language(struct bytes of_notebook);
char *metadata_cell_kernel(struct bytes of_cell);

bool metadata_has_tag(struct bytes of_cell, const char *tag);

/* Sets a member of `cellblock` to raw JSON, or removes it if that is absent. */
void metadata_set_own(struct buffer *of_cell, const char *key, struct bytes value);

/* Sets cellblock.kernel, or removes it if `kernel` is NULL. */
void metadata_set_cell_kernel(struct buffer *of_cell, const char *kernel);

/* Fills in kernelspec and language_info where they are absent, unless the notebook names another
 * kernel or language. An invalid `language_info` is ignored. Returns whether anything changed. */
bool metadata_note_kernel(struct buffer *of_notebook, const struct kernelspec *spec,
                          struct bytes language_info);
