#include <stdlib.h>
#include <unistd.h>

#include "gateway/cli/cli.h"
#include "gateway/client/commands.h"
#include "gateway/client/console.h"
#include "gateway/client/follow.h"
#include "gateway/client/images.h"
#include "gateway/client/input.h"
#include "gateway/client/script.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"
#include "protocol/base/utf8.h"

#define MAX_CODE_BYTES (16 * MIB)

struct choices {
    struct job_options job;
    const char *code;
    const char *file;
    const struct string_list *operands; /* the file, and then its arguments */
    const char *images;
    bool skips_images;
    bool wants_json;
};

static const char *language_of(const char *file)
{
    static const char *const languages[][2] = {
        {".py", "python"},     {".r", "r"},           {".sql", "sql"},
        {".ts", "typescript"}, {".js", "javascript"}, {".sh", "bash"},
    };
    const char *extension = file ? strrchr(file, '.') : NULL;

    for (size_t i = 0; extension && i < ARRAY_LEN(languages); i++) {
        if (strcasecmp(extension, languages[i][0]) == 0)
            return languages[i][1];
    }
    return NULL;
}

/* By the file's extension, or else by the kernel that was asked for, or by its first line. */
static bool is_python_script(const struct choices *choices, struct bytes text)
{
    const char *language = language_of(choices->file) ?: choices->job.kernel;

    if (choices->code || input_is_stdin(choices->file))
        return false;
    if (language)
        return strstr(language, "python") != NULL;
    return bytes_starts_with(text, "#!") &&
           memmem(text.data, strcspn(text.data, "\n"), "python", strlen("python"));
}

static json_t *read_code(const struct choices *choices, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (choices->code)
        buffer_add(&text, choices->code);
    else if (!input_read(choices->file, MAX_CODE_BYTES, &text, err))
        return NULL;

    struct bytes code = utf8_skip_mark(buffer_bytes(&text));
    package_flags_add_script(choices->job.packages, code);
    if (is_python_script(choices, code)) {
        AUTO_BUFFER struct buffer cell = {0};

        /* Python reads the bytes, and so honours a line that declares their encoding. */
        script_write_cell(buffer_bytes(&text), choices->operands,
                          choices->job.session || choices->job.keeps_session, &cell);
        return json_stringn(cell.data, cell.len);
    }
    if (choices->operands->count > 1) {
        error_set(err, ERROR_INVALID, "only a Python script takes arguments, and %s is none",
                  input_name(choices->file));
        return NULL;
    }
    if (utf8_is_valid(code) && strlen(code.data) == code.len)
        return json_stringn(code.data, code.len);
    error_set(err, ERROR_INVALID, "%s is not text in UTF-8",
              choices->code ? "the code" : input_name(choices->file));
    return NULL;
}

static bool show_output(struct bytes output, void *context, struct error *err)
{
    return images_are_in(output) || follow_requested_status(output) >= 0 ||
           console_show_output(STDOUT_FILENO, output, err);
}

static bool save_images(const struct choices *choices, int folder_fd, struct bytes execution,
                        struct buffer *paths, struct error *err)
{
    const char *folder = choices->images ? choices->images : "";
    const char *slash = folder[0] && !bytes_ends_with(bytes_of(folder), "/") ? "/" : "";
    AUTO_STRINGS struct string_list names = {0};
    bool saved = choices->skips_images ||
                 images_save(folder_fd, json_raw_member(execution, "outputs"), &names, err);

    buffer_add(paths, "[");
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = alloc_format("%s%s%s", folder, slash, names.items[i]);

        members_separate(paths);
        json_raw_add_string(paths, bytes_of(path));
        if (!choices->wants_json)
            console_say("saved %s", path);
    }
    buffer_add(paths, "]");
    return saved;
}

static bool has_error_output(struct bytes execution)
{
    struct json_raw_cursor each = {.container = json_raw_member(execution, "outputs")};

    while (json_raw_next(&each)) {
        if (json_raw_says(json_raw_member(each.value, "output_type"), "error"))
            return true;
    }
    return false;
}

static int conclude(const struct choices *choices, int folder_fd, struct bytes execution)
{
    struct bytes error = json_raw_member(execution, "error");
    int status = follow_exit_status(execution);
    AUTO_BUFFER struct buffer paths = {0};
    AUTO_BUFFER struct buffer json = {0};
    struct error err;
    bool saved = save_images(choices, folder_fd, execution, &paths, &err);

    if (choices->wants_json) {
        members_replace(execution, "images", buffer_bytes(&paths), &json);
        buffer_add(&json, "\n");
        if (!console_write(STDOUT_FILENO, buffer_bytes(&json), &err))
            return job_fail(&err);
    } else if (status == EXIT_TIMEOUT || json_raw_member(execution, "limit").len > 0 ||
               json_raw_says(json_raw_member(error, "ename"), "InputRequired") ||
               (status != EXIT_SUCCESS && !has_error_output(execution))) {
        AUTO_FREE char *reason = follow_explain(execution);
        console_say("%s", reason);
    }
    if (!saved)
        return job_fail(&err);
    return follow_requested_status(error) >= 0 ? follow_requested_status(error) : status;
}

static int execute(const struct choices *choices)
{
    const char *kernel = choices->job.kernel ? choices->job.kernel : language_of(choices->file);
    AUTO_FREE char *label = alloc_format("exec %s", choices->code ? "-c" : choices->file);
    AUTO_JSON json_t *body = job_options_execution_body(&choices->job);
    AUTO_BUFFER struct buffer execution = {0};
    AUTO_JOB struct job job = {0};
    struct follow_plan plan = {"/execute", body,
                               .on_output = choices->wants_json ? NULL : show_output};
    struct error err;

    if (json_object_set_new(body, "code", read_code(choices, &err)) < 0)
        return job_fail(&err);
    if (kernel)
        json_object_set_new(body, "kernel", json_string(kernel));
    if (!choices->wants_json)
        json_object_set_new(body, "table_rows", json_integer(0));

    AUTO_CLOSE int folder_fd = images_open_folder(choices->images ? choices->images : ".", &err);
    if ((folder_fd < 0 && !choices->skips_images) || !job_connect(&job, &choices->job, &err) ||
        !job_open_session(&job, kernel, label, &err) ||
        !follow_execution(&job, &plan, &execution, &err))
        return job_fail(&err);
    return conclude(choices, folder_fd, buffer_bytes(&execution));
}

static bool check(struct choices *choices, size_t argument_count, struct error *err)
{
    const struct string_list *files = choices->operands;

    if (files->count > (choices->code ? 0 : 1 + argument_count)) {
        return error_set(err, ERROR_INVALID,
                         "give either -c CODE or one FILE, with its arguments after --");
    }
    if (!choices->code && files->count == 0 && isatty(STDIN_FILENO))
        return error_set(err, ERROR_INVALID, "give -c CODE or a FILE, or pipe the code in");
    if (!choices->code)
        choices->file = files->count > 0 ? files->items[0] : "-";
    if (choices->file && bytes_ends_with(bytes_of(choices->file), ".ipynb"))
        return error_set(err, ERROR_INVALID, "a notebook is for 'cellblock run'");
    if (choices->images && choices->skips_images)
        return error_set(err, ERROR_INVALID, "--images rules out --no-images");
    return job_options_check(&choices->job, err);
}

static void choices_clear(struct choices *choices)
{
    job_options_clear(&choices->job);
}

int client_exec(const char *program, int argc, char **argv)
{
    AUTO_STRINGS struct string_list files = {0};
    CLEANUP(choices_clear) struct choices choices = {.job.program = program, .operands = &files};
    size_t argument_count = cli_count_after_dashes(argc, argv);
    const struct flag flags[] = {
        {"code", 'c', "CODE", "Run this, and no file", .value = &choices.code},
        {"kernel", 'k', "NAME", "A kernelspec, a language or sql (by FILE's extension)",
         .value = &choices.job.kernel},
        {"json", 0, NULL, "Print only the result, as one JSON object",
         .is_on = &choices.wants_json},
        {"images", 0, "DIR", "Save images here, as image-N.png (.)", .value = &choices.images},
        {"no-images", 0, NULL, "Save no images", .is_on = &choices.skips_images},
        {"files", 0, "rw|ro|none", "Share the working directory, and start there (none)",
         .value = &choices.job.files},
        JOB_FLAGS(choices.job),
        {"session", 's', "ID", "Run in this session of the server, with its variables",
         .value = &choices.job.session},
        {0},
    };
    const struct usage usage = {
        "exec [OPTION]... [-c CODE | FILE [-- ARGUMENT...]]",
        "Run code in a jail, as one cell, and print its output as it comes. With no FILE, or\n"
        "with -, the code is read from standard input. No server is needed. The code sees none\n"
        "of your files, and has no network, unless you say so. A Python FILE runs as\n"
        "'python FILE ARGUMENT...' would run it.\n\n"
        "  cellblock exec -c '6 * 7'\n"
        "  cellblock exec --files ro --images plots analysis.py -- --month 6\n\n" JOB_EXIT_HELP
        " Python's sys.exit(N) gives N.",
        flags, &files};
    struct error err;
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (!check(&choices, argument_count, &err))
        return cli_misuse(argv[0], "%s", err.message);

    if (!job_options_share_working_folder(&choices.job, &err))
        return job_fail(&err);
    return execute(&choices);
}
