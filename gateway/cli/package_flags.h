#pragma once

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* From --with, and from scripts, to a request's "packages". The build parses the files, in its
 * jail; this only finds and decodes them. */

/* clang-format off */
#define PACKAGE_FLAG(list)                                                                         \
    {"with", 0, "PACKAGE", "Add this, or requirements.txt or environment.yml; may be repeated",    \
     .values = (list)}
/* clang-format on */

/* A new object, or NULL. */
json_t *package_flags_read(const struct string_list *words, struct error *err);

/* Gives `wish` the PEP 723 block of `code`, if that has one and `wish` has none yet. */
void package_flags_add_script(json_t *wish, struct bytes code);
