#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

#include "gateway/cli/cli.h"
#include "gateway/client/commands.h"
#include "gateway/client/console.h"
#include "gateway/client/destination.h"
#include "gateway/client/follow.h"
#include "gateway/client/input.h"
#include "gateway/client/parameters.h"
#include "gateway/client/preparation.h"
#include "gateway/client/progress.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/path.h"
#include "protocol/nbformat/metadata.h"
#include "protocol/nbformat/outputs.h"

struct choices {
    struct job_options job;
    struct parameter_flags parameters;
    const char *input;
    const char *output;
    bool keeps_going;
    bool shows_output;
    bool is_quiet;
};

struct run {
    struct choices *choices;
    char *output; /* the real path of the destination, if that is a file already */
    struct ipynb notebook;
    struct destination destination;
    struct job job;
    struct progress progress;
    int status; /* of the first cell that failed */
};

static void run_clear(struct run *run)
{
    job_close(&run->job);
    destination_close(&run->destination);
    ipynb_clear(&run->notebook);
    free(run->output);
}

static bool read_notebook(const char *path, struct ipynb *notebook, struct error *err)
{
    AUTO_BUFFER struct buffer file = {0};

    return input_read(path, IPYNB_MAX_BYTES, &file, err) &&
           (ipynb_read(buffer_bytes(&file), notebook, err) ||
            error_wrap(err, "%s", input_name(path)));
}

static void note_result(struct cell *cell, struct bytes execution)
{
    AUTO_OUTPUTS struct outputs *outputs = outputs_new();

    outputs_add_list(outputs, json_raw_member(execution, "outputs"));
    outputs_write(outputs, &cell->outputs, NULL);
    output_add_count(json_raw_member(execution, "execution_count"), &cell->execution_count);
}

/* Saves each cell as it was when it finished. */
static bool save_own_copy(const struct run *run, struct error *err)
{
    AUTO_BUFFER struct buffer file = {0};

    ipynb_write(&run->notebook, &file);
    return destination_save(&run->destination, buffer_bytes(&file), err);
}

static bool show_output(struct bytes output, void *context, struct error *err)
{
    const struct run *run = context;

    return console_show_output(run->destination.is_stdout ? STDERR_FILENO : STDOUT_FILENO, output,
                               err);
}

static void tick(void *context)
{
    struct run *run = context;

    progress_tick(&run->progress);
}

static void report_failure(struct run *run, const struct cell *cell, struct bytes execution)
{
    struct bytes error = json_raw_member(execution, "error");
    AUTO_FREE char *reason = follow_explain(execution);
    AUTO_BUFFER struct buffer output = {0};

    progress_erase(&run->progress);
    if (!run->choices->shows_output && json_raw_member(error, "traceback").len > strlen("[]") &&
        output_write_one(BYTES("error"), error, &output))
        console_show_output(STDERR_FILENO, buffer_bytes(&output), &(struct error){0});
    console_say("cell %td of %zu (id %s) failed: %s", cell - run->notebook.cells + 1,
                run->notebook.count, cell->id, reason);
}

/* Sets `*goes_on` to whether the next cell is to run. */
static bool run_cell(struct run *run, struct cell *cell, bool *goes_on, struct error *err)
{
    AUTO_FREE char *route = alloc_format("/cells/%s/run", cell->id);
    AUTO_JSON json_t *body = job_options_execution_body(&run->choices->job);
    AUTO_BUFFER struct buffer result = {0};
    struct follow_plan plan = {route, body,
                               .on_output = run->choices->shows_output ? show_output : NULL,
                               .on_tick = tick, .context = run};

    json_object_set_new(body, "table_rows", json_integer(0));
    progress_begin(&run->progress, buffer_bytes(&cell->source));
    if (!follow_execution(&run->job, &plan, &result, err))
        return false;
    run->progress.done++;

    struct bytes execution = buffer_bytes(&result);
    bool has_raised = json_raw_says(json_raw_member(execution, "status"), "error");
    int status = follow_exit_status(execution);

    note_result(cell, execution);
    if (status == EXIT_SUCCESS ||
        (has_raised && metadata_has_tag(buffer_bytes(&cell->metadata), "raises-exception")))
        return true;
    if (has_raised && follow_requested_status(json_raw_member(execution, "error")) == 0) {
        *goes_on = false;
        return true;
    }
    report_failure(run, cell, execution);
    run->status = run->status ? run->status : status;
    *goes_on = has_raised && run->choices->keeps_going;
    return true;
}

/* The save after the last cell is the caller's. */
static bool run_cells(struct run *run, struct error *err)
{
    const struct ipynb *notebook = &run->notebook;
    bool goes_on = true;

    for (size_t i = 0; goes_on && i < notebook->count; i++) {
        if (!preparation_includes(&notebook->cells[i]))
            continue;
        if (run->progress.done > 0 && run->destination.kind == DESTINATION_FILE &&
            !save_own_copy(run, err))
            return false;
        if (!run_cell(run, &notebook->cells[i], &goes_on, err))
            return false;
    }
    return true;
}

static size_t count_runs(const struct ipynb *notebook)
{
    size_t count = 0;

    for (size_t i = 0; i < notebook->count; i++)
        count += preparation_includes(&notebook->cells[i]);
    return count;
}

static bool prepare(struct run *run, struct error *err)
{
    struct choices *choices = run->choices;
    AUTO_FREE char *label = alloc_format("run %s", choices->input);
    AUTO_BUFFER struct buffer parameters = {0};

    if (!read_notebook(choices->input, &run->notebook, err) ||
        !parameters_gather(&choices->parameters, &parameters, err) ||
        !destination_open(&run->destination, choices->input, choices->output, err))
        return false;
    for (size_t i = 0; i < run->notebook.count; i++) {
        if (cell_is_runnable(&run->notebook.cells[i]))
            package_flags_add_script(choices->job.packages,
                                     buffer_bytes(&run->notebook.cells[i].source));
    }
    choices->job.is_quiet = choices->is_quiet;
    if (run->destination.file)
        choices->job.output = run->output = realpath(run->destination.file, NULL);
    if (!job_connect(&run->job, &choices->job, err) ||
        !preparation_upload(&run->job, &run->notebook, buffer_bytes(&parameters), label, err))
        return false;
    run->progress.total = count_runs(&run->notebook);
    return true;
}

/* Saves what there is, however the cells ended. The server's copy is the better one: it has output
 * that came late, displays that later cells updated, and what a cell that was abandoned printed. */
static void conclude(struct run *run, int64_t duration_ms)
{
    const struct destination *destination = &run->destination;
    AUTO_FREE char *path = alloc_format("%s/notebook", run->job.path);
    AUTO_BUFFER struct buffer file = {0};
    struct error err;
    bool is_fetched = api_call(run->job.server.api, "GET", path, BYTES(""), &file, &err);

    if (!is_fetched && run->status != EXIT_NOT_RUN)
        run->status = job_fail(&err);
    if (run->status != EXIT_SUCCESS && destination->kind == DESTINATION_INPUT) {
        console_say("%s is left as it was", destination->name);
    } else if (is_fetched ? !destination_save(destination, buffer_bytes(&file), &err)
                          : !save_own_copy(run, &err)) {
        run->status = job_fail(&err);
    } else if (run->status != EXIT_SUCCESS && destination->kind == DESTINATION_FILE) {
        console_say("saved %s", destination->name);
    } else if (run->status == EXIT_SUCCESS && run->progress.is_shown) {
        console_say("ran %zu %s in %.1f s, and saved %s", run->progress.done,
                    run->progress.done == 1 ? "cell" : "cells", (double)duration_ms / 1000,
                    destination->name);
    }
}

static int run_notebook(struct choices *choices)
{
    CLEANUP(run_clear) struct run run = {.choices = choices};
    const char *terminal = getenv("TERM");
    int64_t started_ms = clock_now_ms();
    struct error err;

    run.progress.is_shown = isatty(STDERR_FILENO) && !choices->is_quiet && !choices->shows_output &&
                            !(terminal && strcmp(terminal, "dumb") == 0);
    if (!prepare(&run, &err))
        return job_fail(&err);

    bool has_run = run_cells(&run, &err);
    progress_erase(&run.progress);
    if (!has_run)
        run.status = job_fail(&err);
    conclude(&run, clock_now_ms() - started_ms);
    return run.status;
}

/* For a link, this is the folder that holds the link. What is piped in has none. */
static char *folder_of(const char *input)
{
    AUTO_FREE char *named = alloc_string(input);
    AUTO_FREE char *folder = input_is_stdin(input) ? NULL : realpath(dirname(named), NULL);

    return folder && !path_beneath("/proc", folder) ? TAKE(folder) : NULL;
}

static int locate_and_run(struct choices *choices)
{
    AUTO_FREE char *folder = folder_of(choices->input);
    AUTO_FREE char *notebook = folder ? realpath(choices->input, NULL) : NULL;

    if (!folder && !choices->output)
        choices->output = "-";
    if (!folder && choices->job.files)
        folder = realpath(".", NULL);
    choices->job.notebook = notebook;
    choices->job.folder = folder;
    return run_notebook(choices);
}

static void choices_clear(struct choices *choices)
{
    job_options_clear(&choices->job);
    string_list_clear(&choices->parameters.typed);
    string_list_clear(&choices->parameters.raw);
}

static const char description[] =
    "Run a notebook's cells in a jail, and save it with their outputs after each one. No\n"
    "server is needed. The kernel starts in the notebook's folder, and can read and write\n"
    "there; the notebook itself is read-only. What it replaces or deletes is kept, and the run\n"
    "says how to get that back. It sees no other files, and has no network.\n"
    "Cells tagged skip-execution are passed over, and those tagged raises-exception may fail.\n\n"
    "  cellblock run report.ipynb\n"
    "  cellblock run report.ipynb -o june.ipynb -p month 6 -p region north\n\n" JOB_EXIT_HELP;

int client_run(const char *program, int argc, char **argv)
{
    CLEANUP(choices_clear) struct choices choices = {.job.program = program};
    AUTO_STRINGS struct string_list files = {0};
    const struct flag flags[] = {
        {"output", 'o', "FILE", "Save here; - is standard output (NAME.out.ipynb)",
         .value = &choices.output},
        {"parameter", 'p', "NAME VALUE", "Set a parameter to JSON, or else to a string",
         .pairs = &choices.parameters.typed},
        {"raw-parameter", 'r', "NAME TEXT", "Set a parameter to a string",
         .pairs = &choices.parameters.raw},
        {"parameters-file", 'f', "FILE", "Set the parameters in this JSON object",
         .value = &choices.parameters.file},
        {"kernel", 'k', "NAME", "A kernelspec, a language or sql (the notebook's)",
         .value = &choices.job.kernel},
        {"keep-going", 0, NULL, "Run the cells after one that fails",
         .is_on = &choices.keeps_going},
        {"show-output", 0, NULL, "Print the cells' output as it comes",
         .is_on = &choices.shows_output},
        {"quiet", 'q', NULL, "Show no progress on a terminal", .is_on = &choices.is_quiet},
        {"files", 0, "rw|ro|none", "What the kernel may do in the notebook's folder (rw)",
         .value = &choices.job.files},
        JOB_FLAGS(choices.job),
        {0},
    };
    const struct usage usage = {"run [OPTION]... NOTEBOOK", description, flags, &files};
    struct error err;
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (files.count != 1)
        return cli_misuse(argv[0], "give one NOTEBOOK; the output's name goes after -o");
    if (!job_options_check(&choices.job, &err))
        return cli_misuse(argv[0], "%s", err.message);
    choices.input = files.items[0];
    return locate_and_run(&choices);
}
