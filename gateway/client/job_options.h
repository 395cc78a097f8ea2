#pragma once

#include "gateway/cli/image_flag.h"
#include "gateway/cli/package_flags.h"
#include "gateway/cli/secret_flag.h"
#include "gateway/client/server.h"

/* What `run`, `exec` and `shell` have in common: the flags that say where code runs, and within
 * which limits. Starts as {0}. */
struct job_options {
    struct server_options server;
    const char *kernel;
    const char *profile;
    const char *timeout;
    struct string_list limits;
    struct string_list env;
    struct string_list hosts;
    struct string_list secret_words;
    struct string_list inputs;
    struct string_list with;
    const char *image;

    /* Only without a server. */
    const char *config;
    const char *files;
    bool skips_backup;
    struct string_list mounts;

    /* Only with one. */
    const char *workspace;
    bool keeps_session;
    const char *session;

    /* Not flags. */
    json_t *packages; /* from `with`, once it is checked; a script may add to it */
    json_t *secrets;  /* from `secret_words`, once they are checked */
    bool is_quiet;
    const char *program;  /* the path of cellblock itself */
    const char *folder;   /* the real path of the folder that --files speaks of; may be NULL */
    char *working;        /* behind `folder`, if that is the working directory */
    const char *notebook; /* the real path of a file that the kernel must not change; the same */
    const char *output;   /* that of a file that the command itself replaces; the same */
};

/* clang-format off */
#define JOB_FLAGS(options)                                                                        \
    {"timeout", 't', "SECONDS", "Interrupt a cell after this long (the profile's: 300)",          \
     .value = &(options).timeout},                                                                \
    SECRET_FLAG(&(options).secret_words),                                                         \
    {"input", 0, "TEXT", "Answer a prompt, such as input()'s; may be repeated",                   \
     .values = &(options).inputs},                                                                \
    JOB_SESSION_FLAGS(options)

#define JOB_SESSION_FLAGS(options)                                                                \
    {"profile", 0, "NAME", "The policy to run under, such as strict (default)",                   \
     .value = &(options).profile},                                                                \
    {"limit", 0, "NAME=NUMBER", "Set a limit, such as memory_mb=4096; may be repeated",           \
     .values = &(options).limits},                                                                \
    {"env", 'e', "NAME[=VALUE]", "Set a variable in the jail, or pass one on; may be repeated",   \
     .values = &(options).env},                                                                   \
    PACKAGE_FLAG(&(options).with),                                                                \
    IMAGE_FLAG(&(options).image),                                                                 \
    {"allow-host", 0, "HOST", "Let the code reach this host; may be repeated",                    \
     .values = &(options).hosts},                                                                 \
    {"mount", 0, "HOST:JAIL[:ro|rw|cow]", "Share another folder; may be repeated",                    \
     .values = &(options).mounts},                                                                \
    {"no-backup", 0, NULL, "Keep no copy of what the code replaces or deletes",                   \
     .is_on = &(options).skips_backup},                                                           \
    {"config", 0, "FILE", "Read profiles from this JSON file", .value = &(options).config},       \
    SERVER_FLAGS((options).server, "Use this server, not a private one ($CELLBLOCK_URL)"),        \
    {"workspace", 0, "NAME", "Work in this named workspace of the server",                        \
     .value = &(options).workspace},                                                              \
    {"keep-session", 0, NULL, "Leave the session on the server, and print its id",                \
     .is_on = &(options).keeps_session}
/* clang-format on */

void job_options_clear(struct job_options *options);

/* Finds bad values, and flags that do not go together. Reads the files of --with. The rest
 * assume that it has passed. */
bool job_options_check(struct job_options *options, struct error *err);

/* If --files is given, makes the working directory the folder that it speaks of. */
bool job_options_share_working_folder(struct job_options *options, struct error *err);

bool job_options_use_server(const struct job_options *options);

/* The command line of a private gateway. */
void job_options_write_argv(const struct job_options *options, struct string_list *argv);

/* The body that creates the session, but for its kernel; and that which runs a cell. */
json_t *job_options_session_body(const struct job_options *options);
json_t *job_options_execution_body(const struct job_options *options);
