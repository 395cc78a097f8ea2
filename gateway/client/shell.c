#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "gateway/cli/cli.h"
#include "gateway/client/commands.h"
#include "gateway/client/console.h"
#include "gateway/client/event_source.h"
#include "gateway/client/interrupts.h"
#include "gateway/client/listing.h"
#include "gateway/client/screen_filter.h"
#include "gateway/client/shell_input.h"
#include "gateway/fronts/v1/command_model.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"

enum {
    EXIT_NO_PROGRAM = 127,
    EXIT_SIGNALLED = 128,
};

struct shell {
    struct job job;
    bool is_terminal;
    struct screen_filter filter;
    char *path;     /* the command's */
    json_t *result; /* once it has ended */
};

static void shell_close(struct shell *shell)
{
    /* Nobody is left to read it or to end it. */
    if (shell->path && !shell->result)
        json_decref(
            api_json(shell->job.server.api, "DELETE", shell->path, NULL, &(struct error){0}));
    job_close(&shell->job);
    json_decref(shell->result);
    free(shell->path);
}

static bool show(struct shell *shell, int fd, struct bytes data, struct error *err)
{
    AUTO_BUFFER struct buffer sent = {0};
    AUTO_BUFFER struct buffer shown = {0};

    json_raw_decode(json_raw_member(data, shell->is_terminal ? "text" : "base64"), &sent);
    if (shell->is_terminal) {
        screen_filter_feed(&shell->filter, buffer_bytes(&sent), &shown);
        return fd_write_all(fd, buffer_bytes(&shown), err);
    }
    return base64_decode(buffer_bytes(&sent), &shown)
               ? console_write(fd, buffer_bytes(&shown), err)
               : error_set(err, ERROR_FAILED, "the server sent output that is not base64");
}

static bool take_event(const struct sse_event *event, void *context, struct error *err)
{
    struct shell *shell = context;

    if (bytes_is(event->name, "stdout") || bytes_is(event->name, "stderr"))
        return show(shell, bytes_is(event->name, "stdout") ? STDOUT_FILENO : STDERR_FILENO,
                    event->data, err);
    if (bytes_is(event->name, "gap") && shell->is_terminal)
        return fd_write_all(STDOUT_FILENO, BYTES("\r\n[cellblock] Some output was left out.\r\n"),
                            err);
    if (bytes_is(event->name, "gap"))
        return error_set(err, ERROR_TOO_LARGE,
                         "output came faster than it was read, and some is lost; write it to a "
                         "file, and fetch that with 'cellblock cp'");
    if (bytes_is(event->name, "done"))
        shell->result = json_parse_object(event->data, err) ?: json_object();
    return true;
}

static bool go_on(void *context)
{
    return interrupts_count() == 0;
}

/* Where the jail has the folder that is shared, or NULL. Any mount may be the one that holds it. */
static json_t *locate_folder(const struct job *job)
{
    AUTO_FREE char *path = alloc_format("%s/mounts", job->path);
    AUTO_JSON json_t *reply = job->options->folder
                                  ? api_json(job->server.api, "GET", path, NULL, &(struct error){0})
                                  : NULL;

    return json_incref(json_object_get(reply, "working_directory"));
}

/* Takes over `words`. */
static bool start(struct shell *shell, json_t *words, struct error *err)
{
    const struct job *job = &shell->job;
    AUTO_FREE char *path = alloc_format("%s/commands", job->path);
    AUTO_JSON json_t *body = json_pack(
        "{ss sb so so* so*}", "mode", "detach", "open_stdin", true, "argv", words, "terminal",
        shell->is_terminal ? shell_input_window() : NULL, "cwd", locate_folder(job));
    AUTO_JSON json_t *command = api_json(job->server.api, "POST", path, body, err);
    AUTO_FREE char *id = address_escape(listing_text(command, "id"));

    if (command)
        shell->path = alloc_format("%s/%s", path, id);
    return command != NULL;
}

static bool attend(struct shell *shell, struct error *err)
{
    AUTO_FREE char *path =
        alloc_format("%s/events?%s", shell->path, shell->is_terminal ? "" : "base64=true&");
    CLEANUP(event_source_clear)
    struct event_source source = {&shell->job, path, take_event, go_on, .context = shell};
    struct shell_input *input =
        shell_input_start(shell->job.server.api, shell->path, shell->is_terminal, err);
    bool has_ended = input && event_source_read(&source, err);

    return input && shell_input_stop(input, err) && has_ended;
}

static int conclude(const json_t *result)
{
    const char *status = listing_text(result, "status");
    int signal;

    if (listing_text(result, "error")[0])
        console_say("%s", listing_text(result, "error"));
    if (strcmp(status, "exited") == 0)
        return (int)json_integer_value(json_object_get(result, "exit_code"));
    if (strcmp(status, "timeout") == 0) {
        console_say("the command reached its time limit");
        return EXIT_TIMEOUT;
    }
    if (strcmp(status, "failed") == 0)
        return EXIT_NO_PROGRAM;
    return v1_signal_read(json_object_get(result, "signal"), &signal, &(struct error){0})
               ? EXIT_SIGNALLED + signal
               : EXIT_NOT_RUN;
}

/* Takes over `words`. */
static int run(const struct job_options *options, json_t *words)
{
    AUTO_JSON json_t *owned = words;
    CLEANUP(shell_close)
    struct shell shell = {.is_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)};
    struct error err;

    if (job_connect(&shell.job, options, &err) &&
        job_open_session(&shell.job, NULL, "shell", &err) && start(&shell, TAKE(owned), &err) &&
        attend(&shell, &err))
        return conclude(shell.result);
    return err.errnum == ECANCELED ? EXIT_NOT_RUN : job_fail(&err);
}

/* NULL if a word is not UTF-8. */
static json_t *command_from(const struct string_list *operands, size_t count)
{
    AUTO_JSON json_t *words = count > 0 ? json_array() : json_pack("[s]", "/bin/bash");

    for (size_t i = operands->count - count; i < operands->count; i++) {
        if (json_array_append_new(words, json_string(operands->items[i])) < 0)
            return NULL;
    }
    return TAKE(words);
}

int client_shell(const char *program, int argc, char **argv)
{
    AUTO_STRINGS struct string_list operands = {0};
    CLEANUP(job_options_clear) struct job_options options = {.program = program};
    size_t word_count = cli_count_after_dashes(argc, argv);
    const struct flag flags[] = {
        {"files", 0, "rw|ro|none", "Share the working directory, and start there (none)",
         .value = &options.files},
        JOB_SESSION_FLAGS(options),
        {0},
    };
    const struct usage usage = {
        "shell [OPTION]... [SESSION] [-- COMMAND [ARGUMENT]...]",
        "Run bash, or COMMAND, in a server's session, or else in a new jail. On a terminal it\n"
        "gets a terminal, and Ctrl-] three times leaves. Otherwise its input and output are\n"
        "passed on as they are.\n\n"
        "  cellblock shell 7f3a\n"
        "  cellblock shell --files ro -- grep -r pattern .\n\n"
        "Exit status: the command's, 2 bad usage, 124 it timed out, 125 cellblock itself\n"
        "failed, 127 it could not start.",
        flags, &operands};
    struct error err;
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (operands.count > word_count + 1)
        return cli_misuse(argv[0], "give at most one SESSION, and the command after --");
    options.session = operands.count > word_count ? operands.items[0] : NULL;
    if (!job_options_check(&options, &err))
        return cli_misuse(argv[0], "%s", err.message);
    if (!job_options_share_working_folder(&options, &err))
        return job_fail(&err);

    json_t *words = command_from(&operands, word_count);
    return words ? run(&options, words) : cli_misuse(argv[0], "the command is not UTF-8");
}
