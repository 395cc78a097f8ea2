#pragma once

#include "protocol/base/buffer.h"
#include "sessions/policy/public.h"

/* A provider makes one part of a session's environment, such as its packages: a slow step, whose
 * result is a directory in the cache. environments.c lists the providers. */

/* What a provider is asked for. */
struct provision {
    const struct profile *profile; /* as the providers before this one have left it */
    const char *kernel;            /* the session's kernelspec or language, or NULL */
    json_t *wish;                  /* the request's member of the provider's name, or NULL */
    json_t *recorded; /* in place of any wish: the facts of a result that must be made again */
};

/* Requests with equal recipes share one build, and its result. */
struct recipe {
    json_t *json;      /* all that decides the result; NULL if there is nothing to provide */
    bool is_shared;    /* between tokens. Otherwise each has a result of its own. */
    bool is_on_demand; /* a token chose it, and not the operator: as in struct profile */
    int64_t fresh_s;   /* then it is resolved again, and serves on if that fails; 0 for never */
};

/* One run of a provider. It ends when build_resolved returns true, or in build_succeed or
 * build_fail. The provider must not use it after that. */
struct build {
    json_t *recipe;
    struct profile *profile;
    char *directory; /* starts empty, on the cache's disk, and is removed afterwards */
    void *state;     /* the provider's */
};

struct provider {
    const char *name; /* its member of a request and of a session's model */

    /* Checks the wish against the profile, and fills a zeroed recipe. It runs for each session. */
    bool (*plan)(const struct provision *asked, struct recipe *recipe, struct error *err);

    /* Runs from the loop, and must not block it. */
    void (*start)(struct build *build);

    /* Optional. Runs once for each `start`, as the build ends or is given up. */
    void (*stop)(struct build *build);

    /* Makes a profile from profile_derive use a result. If this fails for a session that is
     * resumed, the result is made again. */
    bool (*apply)(struct profile *derived, const char *directory, json_t *facts, struct error *err);

    /* A new value for the session's model. */
    json_t *(*describe)(json_t *facts);
};

extern const struct provider image_provider;
extern const struct provider packages_provider;

/* One line for those who wait. Control characters are dropped. */
void build_progress(struct build *build, const char *line);

/* Says what the recipe has come to, such as a digest or a list of versions. Returns true, and ends
 * the build, if the cache already holds that. Without this call, the recipe names the result. */
bool build_resolved(struct build *build, const json_t *identity);

/* Moves `folder`, an entry of the build's directory, into the cache, once the build's jail is
 * empty. `facts` is an object, which is borrowed, and goes into the record of each session. */
void build_succeed(struct build *build, const char *folder, json_t *facts);
void build_fail(struct build *build, const struct error *err);

/* A jail for the build's programs. Its home is the build's directory, and it has the profile's
 * `build_limits`, private addresses and name servers. Each member may be NULL. */
struct build_jail {
    const char *root;
    const char *second_home; /* one more place at which it sees that directory */
    const struct jail_mounts *mounts;
    const struct string_list *hosts; /* rules for what it may reach */
    bool drops_setuid;               /* as in struct jail_limits */
    json_t *secrets;                 /* for its proxy to add; may be NULL */
};

/* Call it at most once. From then on, what is in the directory is hostile. */
bool build_open_jail(struct build *build, const struct build_jail *jail, struct error *err);

enum {
    BUILD_EXIT_TRY_LATER = 75 /* of a program that could not reach what it needs */
};

/* Runs one program at a time in that jail. Each line of its standard error is progress. If it
 * exits with 0, `done` gets its standard output, of 1 MiB at most. Otherwise the build fails, and
 * the reason is that output or, if there is none, the last of those lines. `env` may be NULL. */
void build_run(struct build *build, const struct string_list *argv, const struct string_list *env,
               void (*done)(struct build *build, struct bytes output));
