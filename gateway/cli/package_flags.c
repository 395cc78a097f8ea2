#include "gateway/cli/package_flags.h"

#include <iconv.h>
#include <regex.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "protocol/base/utf8.h"
#include "sessions/policy/public.h"

#define MAX_FILE_BYTES (512 * KIB)

/* A line of a requirements file, or of the pip list in an environment.yml, that names another. */
#define INCLUSION                                                                          \
    "^[ \t]*(-[ \t]+)?(-[rc][ \t]*|--(requirement|constraint)[ \t=]+)(file:)?([^ \t#]+)[ " \
    "\t]*(#.*)?$"

enum {
    INCLUSION_OPTION = 2,
    INCLUSION_PATH = 5,
    MAX_FILES = 64,
};

/* The paths that have been named so far. As with pip, only a line's own option decides its kind. */
struct files {
    struct string_list requirements; /* with any environment.yml */
    struct string_list constraints;
};

static void files_clear(struct files *files)
{
    string_list_clear(&files->requirements);
    string_list_clear(&files->constraints);
}

static bool ends_with(const char *word, const char *one, const char *other)
{
    const char *dot = strrchr(word, '.');

    return dot && (strcasecmp(dot, one) == 0 || strcasecmp(dot, other) == 0);
}

static bool is_requirements(const char *word)
{
    return ends_with(word, ".txt", ".in");
}

static bool is_environment(const char *word)
{
    return ends_with(word, ".yml", ".yaml");
}

/* ruamel.yaml is a package. */
static bool names_file(const char *word)
{
    return (is_requirements(word) || is_environment(word)) &&
           (access(word, F_OK) == 0 || strchr(word, '/') || ends_with(word, ".txt", ".yml") ||
            strcasestr(word, "requirements") || strcasestr(word, "environment"));
}

/* PowerShell writes UTF-16. */
static char *from_utf16(struct bytes text)
{
    size_t room = 2 * text.len;
    AUTO_FREE char *result = alloc_zeroed(room + 1);
    char *in = (char *)text.data, *out = result;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");

    if ((intptr_t)converter == -1)
        return NULL;

    bool is_whole = iconv(converter, &in, &text.len, &out, &room) != (size_t)-1;
    iconv_close(converter);
    return is_whole && result + strlen(result) == out ? TAKE(result) : NULL;
}

/* Names are ASCII, so only a comment can lose by having another encoding. */
static char *read_text(const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer file = {0};

    if (!file_read(path, MAX_FILE_BYTES, &file, err))
        return NULL;

    struct bytes bytes = utf8_skip_mark(buffer_bytes(&file));
    bool is_wide = bytes_starts_with(bytes, "\xff\xfe") || bytes_starts_with(bytes, "\xfe\xff");
    char *text = is_wide                           ? from_utf16(bytes)
                 : strlen(bytes.data) == bytes.len ? alloc_string(bytes.data)
                                                   : NULL;
    if (text)
        utf8_mask_invalid(text);
    else
        error_set(err, ERROR_INVALID, "%s is not text", path);
    return text;
}

static void add_once(struct string_list *paths, const char *path)
{
    if (!string_list_has(paths, path))
        string_list_add(paths, path);
}

/* Appends `text` to `kept`, but for the lines that name other files, which go to `files`. */
static void take_inclusions(const char *text, const char *folder, struct buffer *kept,
                            struct files *files)
{
    CLEANUP(regfree) regex_t pattern = {0};
    bool is_ready = regcomp(&pattern, INCLUSION, REG_EXTENDED) == 0;

    while (*text) {
        AUTO_FREE char *line = alloc_substring(text, strcspn(text, "\r\n"));
        regmatch_t found[INCLUSION_PATH + 1];
        const regmatch_t *place = &found[INCLUSION_PATH];
        AUTO_FREE char *name =
            is_ready && regexec(&pattern, line, ARRAY_LEN(found), found, 0) == 0
                ? alloc_substring(line + place->rm_so, (size_t)(place->rm_eo - place->rm_so))
                : NULL;

        /* No other kind, or a stranger's file could have the words of a secret looked up. */
        AUTO_FREE char *path = name && is_requirements(name) && !strstr(name, "://")
                                   ? path_resolve(folder, name)
                                   : NULL;

        if (path) {
            const char *option = line + found[INCLUSION_OPTION].rm_so;
            bool constrains = option[strspn(option, "-")] == 'c';

            add_once(constrains ? &files->constraints : &files->requirements, path);
        }
        buffer_format(kept, "%s\n", path ? "" : line);
        text += strlen(line);
        text += *text == '\r';
        text += *text == '\n';
    }
}

static bool add_file(json_t *wish, const char *key, const char *path, struct files *files,
                     struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *text = read_text(path, err);
    AUTO_BUFFER struct buffer kept = {0};

    if (!text)
        return false;
    if (real && !is_requirements(real) && !is_environment(real))
        return error_set(err, ERROR_INVALID, "%s is a link to another kind of file", path);
    if (is_environment(path) && json_object_get(wish, "environment"))
        return error_set(err, ERROR_INVALID, "give one environment.yml at most");
    take_inclusions(text, folder, &kept, files);
    if (is_environment(path))
        json_object_set_new(wish, "environment", json_string(kept.data ?: "\n"));
    else
        json_array_append_new(json_object_get(wish, key), json_string(kept.data ?: ""));
    return files->requirements.count + files->constraints.count <= MAX_FILES ||
           error_set(err, ERROR_INVALID, "there are over %d files", MAX_FILES);
}

json_t *package_flags_read(const struct string_list *words, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    CLEANUP(files_clear) struct files files = {0};

    for (size_t i = 0; i < words->count; i++) {
        AUTO_FREE char *path =
            names_file(words->items[i]) ? layout_absolute(words->items[i]) : NULL;

        add_once(path ? &files.requirements : &names, path ?: words->items[i]);
    }

    AUTO_JSON json_t *all = package_wish_of_words(&names);
    AUTO_JSON json_t *wish = NULL;
    bool is_well = true;

    json_object_set_new(all, "requirements", json_array());
    json_object_set_new(all, "constraints", json_array());
    for (size_t r = 0, c = 0; is_well;) {
        if (r < files.requirements.count)
            is_well = add_file(all, "requirements", files.requirements.items[r++], &files, err);
        else if (c < files.constraints.count)
            is_well = add_file(all, "constraints", files.constraints.items[c++], &files, err);
        else
            break;
    }
    if (is_well && package_wish_read(all, &wish, err))
        return TAKE(wish);
    error_wrap(err, "--with");
    return NULL;
}

/* Only the comments from the block's first line on, so that an edit of the code builds nothing. */
void package_flags_add_script(json_t *wish, struct bytes code)
{
    AUTO_BUFFER struct buffer block = {0};

    code = utf8_skip_mark(code);
    for (size_t at = 0, end; at < code.len; at = end + 1) {
        for (end = at; end < code.len && code.data[end] != '\n' && code.data[end] != '\r';)
            end++;

        struct bytes line = {code.data + at, end - at};
        bool is_comment = bytes_starts_with(line, "#");

        end += end + 1 < code.len && code.data[end] == '\r' && code.data[end + 1] == '\n';
        if (block.len > 0 && !is_comment)
            break;
        if (block.len > 0 || (is_comment && bytes_is(bytes_trim(line), "# /// script")))
            buffer_format(&block, "%.*s\n", (int)line.len, line.data);
    }

    /* One that is never closed is no block. */
    if (block.len > 0 && strstr(block.data, "\n# ///") && !json_object_get(wish, "script"))
        json_object_set_new(wish, "script", json_lossy_string(block.data));
}
