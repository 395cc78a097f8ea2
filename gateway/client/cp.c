#include <stdlib.h>
#include <sys/stat.h>

#include "gateway/cli/cli.h"
#include "gateway/client/commands.h"
#include "gateway/client/console.h"
#include "gateway/client/copy.h"
#include "gateway/client/interrupts.h"
#include "gateway/client/server.h"
#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "sessions/policy/public.h"

/* The name that a source has inside the destination, or NULL if only what it holds goes there. */
static char *name_inside(const char *path)
{
    size_t end = strlen(path);

    while (end > 0 && path[end - 1] == '/')
        end--;

    const char *slash = memrchr(path, '/', end);
    const char *start = slash ? slash + 1 : path;
    AUTO_FREE char *name = alloc_substring(start, (size_t)(path + end - start));

    return !name[0] || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ? NULL : TAKE(name);
}

static const char *destination_of(const struct string_list *operands)
{
    return operands->items[operands->count - 1];
}

/* Whether the sources go inside the destination even if that is not there yet. */
static bool names_folder(const struct string_list *operands)
{
    return operands->count > 2 || bytes_ends_with(bytes_of(destination_of(operands)), "/");
}

static bool upload(struct api *api, const struct string_list *operands, struct copying *copying,
                   struct error *err)
{
    AUTO_REMOTE_PATH struct remote_path to = {0};

    if (!remote_path_parse(api, destination_of(operands), &to, err))
        return false;

    bool goes_inside = names_folder(operands) || remote_path_is_folder(&to);
    for (size_t i = 0; i + 1 < operands->count && copy_goes_on(copying); i++) {
        AUTO_FREE char *name = goes_inside ? name_inside(operands->items[i]) : NULL;
        AUTO_REMOTE_PATH struct remote_path inside = remote_path_child(&to, name ?: "");

        copy_upload(copying, operands->items[i], name ? &inside : &to);
    }
    return true;
}

static bool is_link(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

static bool download(struct api *api, const struct string_list *operands, struct copying *copying,
                     struct error *err)
{
    const char *to = destination_of(operands);

    if (names_folder(operands) && !file_make_directories(to, ACCESSPERMS, err))
        return false;

    bool goes_inside = file_is_directory(to);
    for (size_t i = 0; i + 1 < operands->count && copy_goes_on(copying); i++) {
        const char *path = strchr(operands->items[i], ':') + 1;
        AUTO_FREE char *name = goes_inside ? name_inside(home_skip_tilde(path)) : NULL;
        AUTO_FREE char *inside = name ? alloc_format("%s/%s", to, name) : NULL;
        AUTO_REMOTE_PATH struct remote_path from = {0};

        if (!remote_path_parse(api, operands->items[i], &from, err))
            return false;

        /* An earlier copy may have left it there. */
        if (inside && is_link(inside) && file_is_directory(inside))
            return error_set(err, ERROR_INVALID, "%s is a link; name where it leads", inside);
        copy_download(copying, &from, inside ?: to);
    }
    return true;
}

static bool check(const struct string_list *operands, struct error *err)
{
    if (operands->count < 2)
        return error_set(err, ERROR_INVALID, "give a source and a destination");
    for (size_t i = 0; i + 1 < operands->count; i++) {
        if (remote_path_is_meant(operands->items[i]) ==
            remote_path_is_meant(destination_of(operands)))
            return error_set(err, ERROR_INVALID,
                             "either the sources or the destination must be SESSION:PATH. Write "
                             "./a:b for a file here whose name has a colon");
    }
    return true;
}

int client_cp(const char *program, int argc, char **argv)
{
    AUTO_STRINGS struct string_list operands = {0};
    struct server_options options = {0};
    const struct flag flags[] = {SERVER_FLAGS(options, SERVER_URL_HELP), {0}};
    const struct usage usage = {
        "cp [OPTION]... SOURCE... DESTINATION",
        "Copy files and folders to or from a server. One side is SESSION:PATH, where the start\n"
        "of a session's id is enough, or @WORKSPACE:PATH for a named workspace. A source goes\n"
        "inside a destination that is a folder or ends with a slash; FOLDER/. means what it\n"
        "holds.\n\n"
        "  cellblock cp data.csv src 7f3a:\n"
        "  cellblock cp 7f3a:results .\n\n" SERVER_TOKEN_HELP,
        flags, &operands};
    AUTO_SERVER struct server server = {0};
    struct copying copying = {0};
    struct error err;
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (!check(&operands, &err))
        return cli_misuse(argv[0], "%s", err.message);
    interrupts_catch();

    bool is_upload = remote_path_is_meant(destination_of(&operands));
    if (!server_choose(&server, &options, &err) ||
        !(is_upload ? upload : download)(server.api, &operands, &copying, &err)) {
        console_say("%s", err.message);
        return EXIT_FAILURE;
    }
    return copying.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
