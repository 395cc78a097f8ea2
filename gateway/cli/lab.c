#include <stdlib.h>

#include "gateway/cli/commands.h"
#include "gateway/cli/image_flag.h"
#include "gateway/cli/lab_local.h"
#include "gateway/cli/lab_process.h"
#include "gateway/cli/package_flags.h"
#include "gateway/server/token.h"
#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "sessions/workspace/public.h"

#define DEFAULT_WORKSPACE "jupyter"
#define MAX_VARIABLE_BYTES (100 * KIB) /* Linux starts no program with one of 128 KiB */

static void options_clear(struct lab_options *options)
{
    string_list_clear(&options->with);
    string_list_clear(&options->mounts);
    limit_flags_clear(&options->limits);
}

static void set_list(json_t *plan, const char *name, const struct string_list *words)
{
    AUTO_BUFFER struct buffer text = {0};

    for (size_t i = 0; i < words->count; i++)
        buffer_format(&text, "%s%s", i > 0 ? "," : "", words->items[i]);
    lab_plan_set_variable(plan, name, text.data);
}

static bool add_packages(json_t *plan, const struct string_list *words, struct error *err)
{
    if (words->count == 0)
        return true;

    AUTO_JSON json_t *wish = package_flags_read(words, err);
    AUTO_FREE char *text = wish ? alloc_check(json_dumps(wish, JSON_COMPACT)) : NULL;

    if (text && strlen(text) > MAX_VARIABLE_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "with --url, --with takes up to %zu KiB of files",
                         MAX_VARIABLE_BYTES / KIB);
    lab_plan_set_variable(plan, "KERNEL_PACKAGES", text);
    return text != NULL;
}

static bool add_token(json_t *plan, const char *file, struct error *err)
{
    const char *variable = getenv("CELLBLOCK_TOKEN");
    CLEANUP(token_clear) struct token token = {.file = alloc_string(file)};

    if (!file && variable && variable[0])
        token.text = alloc_string(variable);
    if (!token.file && !token.text)
        return true;
    if (!token_complete(&token, err))
        return false;
    json_object_set_new(plan, "token", json_string(token.text));
    return true;
}

/* Returns only if it fails. */
static void open_remote(const struct lab_options *options, struct error *err)
{
    const char *workspace = options->workspace ?: DEFAULT_WORKSPACE;
    AUTO_FREE char *state_dir =
        options->state_dir ? layout_absolute(options->state_dir) : config_default_state_dir();
    AUTO_FREE char *key = alloc_format("%s %s", workspace, options->url);
    AUTO_FREE char *own_dir = lab_state_path(state_dir, key);
    AUTO_FREE char *title = alloc_format("the workspace %s", workspace);
    AUTO_JSON json_t *plan = lab_plan_new(options, state_dir, own_dir, title, err);
    AUTO_FREE char *python = NULL;

    if (!plan || !named_check(workspace, err) || !add_packages(plan, &options->with, err) ||
        !add_token(plan, options->token_file, err) || !(python = lab_process_find_python(err)) ||
        !file_make_directories(own_dir, 0700, err))
        return;
    json_object_set_new(plan, "url", json_lossy_string(options->url));
    lab_plan_set_variable(plan, "KERNEL_WORKSPACE", workspace);
    lab_plan_set_variable(plan, "KERNEL_IMAGE", options->image);
    set_list(plan, "KERNEL_LIMITS", &options->limits.limits);
    set_list(plan, "KERNEL_ALLOW_HOSTS", &options->limits.hosts);
    lab_process_become(python, plan, err);
}

static const char *find_misuse(const struct lab_options *options, size_t operand_count)
{
    if (operand_count > 1)
        return "it opens one folder";
    if (!options->url)
        return options->workspace || options->token_file
                   ? "--workspace and --token-file need a gateway: add --url"
                   : NULL;
    if (operand_count > 0)
        return "with --url it opens a workspace of the gateway's, which --workspace names";
    return options->config || options->mounts.count > 0 || options->skips_backup
               ? "--config, --mount and --no-backup have no effect with --url"
               : NULL;
}

int command_lab(int argc, char **argv)
{
    CLEANUP(options_clear) struct lab_options options = {0};
    AUTO_STRINGS struct string_list operands = {0};
    const struct flag flags[] = {
        {"listen", 0, "ADDRESS", "HOST:PORT or unix:PATH (127.0.0.1, at the folder's own port)",
         .value = &options.listen},
        {"no-browser", 0, NULL, "Only print the address", .is_on = &options.has_no_browser},
        PACKAGE_FLAG(&options.with),
        IMAGE_FLAG(&options.image),
        LIMIT_FLAG(&options.limits),
        ALLOW_HOST_FLAG(&options.limits),
        {"mount", 0, "HOST:JAIL[:ro|rw|cow]", "Share another folder; may be repeated",
         .values = &options.mounts},
        {"profile", 0, "NAME", "The limits and mounts to use (default)", .value = &options.profile},
        {"config", 0, "FILE", "Read profiles from this JSON file", .value = &options.config},
        {"state-dir", 0, "DIR", "Keep variables and settings here (~/.local/state/cellblock)",
         .value = &options.state_dir},
        {"no-backup", 0, NULL, "Keep no copy of the files that are changed or deleted",
         .is_on = &options.skips_backup},
        {"url", 0, "URL", "Work on this gateway, in place of a folder", .value = &options.url},
        {"workspace", 0, "NAME", "And in this named workspace (" DEFAULT_WORKSPACE ")",
         .value = &options.workspace},
        {"token-file", 0, "FILE", "Its token, if that is not $CELLBLOCK_TOKEN",
         .value = &options.token_file},
        {0},
    };
    const struct usage usage = {
        "lab [OPTION]... [DIR]",
        "Open JupyterLab on a folder, by default the current one, with every kernel and terminal\n"
        "in a jail.\n\n"
        "Quitting puts each notebook's variables to sleep, and the next start finds them.",
        flags, &operands};
    struct error err;
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (options.url && !options.workspace && operands.count == 1 &&
        named_check(operands.items[0], &err))
        options.workspace = operands.items[0];

    bool names_workspace = operands.count == 1 && options.workspace == operands.items[0];
    const char *misuse = find_misuse(&options, names_workspace ? 0 : operands.count);
    if (misuse)
        return cli_misuse(argv[0], "%s", misuse);
    unsetenv("KERNEL_SESSION_ID");
    if (!options.url)
        return lab_local_run(&options, operands.count > 0 ? operands.items[0] : ".");
    open_remote(&options, &err);
    return cli_fail(&err);
}
