#pragma once

#include "protocol/base/error.h"

/* A git repository that a client names. Starts as {0}. */
struct repository {
    char *url; /* without credentials, so that it may be shown and stored */
    char *ref; /* "" for the default branch */

    /* NULL unless the URL had credentials. They are decoded. */
    char *origin; /* SCHEME://HOST[:PORT] */
    char *user;
    char *password;
};

/* `ref` may be NULL. No error repeats the URL. Clear it afterwards, whatever the result. */
bool repository_parse(struct repository *repository, const char *url, const char *ref,
                      struct error *err);

struct repository repository_copy(const struct repository *repository);
void repository_clear(struct repository *repository);
#define AUTO_REPOSITORY CLEANUP(repository_clear)
