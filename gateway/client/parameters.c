#include "gateway/client/parameters.h"

#include <ctype.h>

#include "gateway/client/console.h"
#include "gateway/client/input.h"
#include "gateway/client/literal.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"
#include "protocol/base/utf8.h"
#include "protocol/nbformat/metadata.h"

#define MAX_FILE_BYTES (8 * MIB)
#define INJECTED_TAG "injected-parameters"

static bool is_one_json_value(const char *text)
{
    AUTO_BUFFER struct buffer wrapped = {0};

    MEMBERS_WRITE(&wrapped, MEMBER_RAW("", bytes_of(text)));
    return text[0] && json_check_object(buffer_bytes(&wrapped)) &&
           bytes_is(json_raw_member(buffer_bytes(&wrapped), ""), text);
}

static void add_typed(const char *text, struct buffer *out)
{
    static const char *const words[][2] = {{"True", "true"}, {"False", "false"}, {"None", "null"}};

    for (size_t i = 0; i < ARRAY_LEN(words); i++) {
        if (strcmp(text, words[i][0]) == 0)
            text = words[i][1];
    }
    if (is_one_json_value(text))
        buffer_add(out, text);
    else
        json_raw_add_string(out, bytes_of(text));
}

static bool add_pairs(const struct string_list *pairs, bool is_raw, struct buffer *values,
                      struct error *err)
{
    for (size_t i = 0; i + 1 < pairs->count; i += 2) {
        const char *name = pairs->items[i];
        const char *value = pairs->items[i + 1];

        if (!utf8_is_valid(bytes_of(name)) || !utf8_is_valid(bytes_of(value)))
            return error_set(err, ERROR_INVALID, "parameter \"%s\" is not UTF-8", name);
        members_separate(values);
        json_raw_add_string(values, bytes_of(name));
        buffer_add(values, ":");
        if (is_raw)
            json_raw_add_string(values, bytes_of(value));
        else
            add_typed(value, values);
    }
    return true;
}

static bool add_file(const char *path, struct buffer *values, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!input_read(path, MAX_FILE_BYTES, &text, err))
        return false;

    struct bytes json = utf8_skip_mark(buffer_bytes(&text));
    if (!json_check_object(json)) {
        /* jansson would round large numbers, but it can say where a file goes wrong. */
        error_set(err, ERROR_INVALID, "expected a JSON object");
        json_decref(json_parse_object(json, err));
        return error_wrap(err, "%s", input_name(path));
    }

    struct json_raw_cursor members = {.container = json};
    while (json_raw_next(&members))
        members_copy(values, &members);
    return true;
}

bool parameters_gather(const struct parameter_flags *flags, struct buffer *values,
                       struct error *err)
{
    if (!flags->file && flags->typed.count == 0 && flags->raw.count == 0)
        return true;
    buffer_add(values, "{");
    if ((flags->file && !add_file(flags->file, values, err)) ||
        !add_pairs(&flags->typed, false, values, err) || !add_pairs(&flags->raw, true, values, err))
        return false;
    buffer_add(values, "}");
    return true;
}

static bool is_tagged(const struct cell *cell, const char *tag)
{
    return cell->type == CELL_CODE && metadata_has_tag(buffer_bytes(&cell->metadata), tag);
}

const struct cell *parameters_find_cell(const struct ipynb *notebook)
{
    for (size_t i = 0; i < notebook->count; i++) {
        if (is_tagged(&notebook->cells[i], "parameters"))
            return &notebook->cells[i];
    }
    return NULL;
}

static bool is_in_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

static bool mentions(const char *source, const char *name)
{
    for (const char *at = source; (at = strstr(at, name)); at++) {
        if ((at == source || !is_in_word(at[-1])) && !is_in_word(at[strlen(name)]))
            return true;
    }
    return false;
}

static bool write_source(const struct cell *defaults, struct bytes values,
                         const struct dialect *dialect, struct buffer *source, struct error *err)
{
    struct json_raw_cursor members = {.container = values};

    buffer_format(source, "%s Parameters\n", literal_comment(dialect));
    while (json_raw_next(&members)) {
        AUTO_BUFFER struct buffer name = {0};

        json_raw_decode(members.key, &name);
        if (!literal_assign(dialect, buffer_bytes(&name), members.value, source, err))
            return error_wrap(err, "parameter \"%s\"", buffer_bytes(&name).data);
        if (defaults && !mentions(buffer_bytes(&defaults->source).data, name.data))
            console_say("the cell tagged \"parameters\" does not mention %s", name.data);
    }
    return true;
}

static void remove_injected(struct ipynb *notebook)
{
    size_t kept = 0;

    for (size_t i = 0; i < notebook->count; i++) {
        if (is_tagged(&notebook->cells[i], INJECTED_TAG))
            cell_clear(&notebook->cells[i]);
        else
            notebook->cells[kept++] = notebook->cells[i];
    }
    notebook->count = kept;
}

bool parameters_inject(struct ipynb *notebook, struct bytes values, const char *language,
                       struct error *err)
{
    const struct dialect *dialect = literal_dialect(language, err);
    AUTO_BUFFER struct buffer source = {0};

    remove_injected(notebook);

    const struct cell *defaults = parameters_find_cell(notebook);
    if (!dialect || !write_source(defaults, values, dialect, &source, err))
        return false;
    if (!defaults)
        console_say("no cell is tagged \"parameters\", so they are set before the first cell");

    AUTO_FREE char *kernel =
        defaults ? metadata_cell_kernel(buffer_bytes(&defaults->metadata)) : NULL;
    struct cell *cell =
        ipynb_insert(notebook, defaults ? (size_t)(defaults - notebook->cells) + 1 : 0);

    buffer_append(&cell->source, buffer_bytes(&source));
    MEMBERS_WRITE(&cell->metadata, MEMBER_LITERAL("tags", "[\"" INJECTED_TAG "\"]"));
    metadata_set_cell_kernel(&cell->metadata, kernel);
    return true;
}
