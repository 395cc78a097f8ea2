#include "protocol/nbformat/bundle_text.h"

#include <sys/param.h>

#include "protocol/base/members.h"
#include "protocol/html/text.h"
#include "protocol/nbformat/bundle.h"
#include "protocol/nbformat/figures/figures.h"

/* Of one item that has to be parsed. Nothing else is served meanwhile. */
#define MAX_PARSED_BYTES (16 * MIB)

enum format {
    PLAIN,
    MARKDOWN,
    LATEX,
    HTML,
    JSON,
    SCRIPT,
    SVG,
    FORMAT_COUNT,
};

static const char *const types[FORMAT_COUNT] = {
    "text/plain",       "text/markdown",          "text/latex",   "text/html",
    "application/json", "application/javascript", "image/svg+xml"};

static bool mentions(struct bytes text, const char *part)
{
    return memmem(text.data, text.len, part, strlen(part)) != NULL;
}

/* Whether it only names the object, whose other formats show it. */
static bool says_nothing(struct bytes plain)
{
    plain = bytes_trim(plain);
    return plain.len == 0 || (bytes_starts_with(plain, "<") && bytes_ends_with(plain, ">")) ||
           (bytes_ends_with(plain, ")") && mentions(plain, " object at 0x")) ||
           (bytes_starts_with(plain, "alt.") && bytes_ends_with(plain, "(...)")) ||
           bytes_ends_with(plain, "cannot be represented in plain text (need html)");
}

static bool find_type(struct bytes bundle, const char *start, struct bundle_type *type,
                      struct bytes *item)
{
    for (struct json_raw_cursor items = {.container = bundle}; json_raw_next(&items);) {
        if (bundle_type_read(items.key, type) && bytes_starts_with(bytes_of(type->text), start) &&
            strcmp(type->text, types[PLAIN]) != 0) {
            *item = items.value;
            return true;
        }
    }
    return false;
}

static void write_format(enum format format, struct bytes item, struct buffer *text)
{
    AUTO_BUFFER struct buffer source = {0};

    bundle_decode(types[format], item, &source);

    struct bytes parsed = bytes_slice(buffer_bytes(&source), 0, MIN(source.len, MAX_PARSED_BYTES));
    if (format == SCRIPT)
        figures_describe_script(parsed, text);
    else if (format == HTML || format == SVG)
        html_text(parsed, text);
    else
        buffer_append(text, buffer_bytes(&source));
    if (format == HTML)
        figures_describe_html(parsed, text);
    if ((format == HTML || format == SVG) && parsed.len < source.len && text->len > 0)
        buffer_format(text, "\n[only the first %zu MiB were read]", MAX_PARSED_BYTES / MIB);
}

/* `text` is empty, and stays so if no format but the plain one has any. */
static void write_others(struct bytes bundle, const struct bytes items[], struct buffer *text)
{
    struct bundle_type type;
    struct bytes item;

    for (enum format format = MARKDOWN; text->len == 0 && format < FORMAT_COUNT; format++) {
        if (items[format].len > 0)
            write_format(format, items[format], text);
    }
    if (text->len == 0 && items[HTML].len == 0 && find_type(bundle, "text/", &type, &item))
        json_raw_decode(item, text);
}

/* Returns whether `text`, which was empty, holds the plain format. */
static bool choose(struct bytes bundle, bool prefers_markdown, struct buffer *text)
{
    struct bytes items[FORMAT_COUNT];
    AUTO_BUFFER struct buffer plain = {0};

    members_pick(bundle, types, FORMAT_COUNT, items);
    json_raw_decode(items[PLAIN], &plain);

    /* R makes every format of every value, and its Markdown turns a vector into a numbered list. */
    if (items[HTML].len > 0 && items[LATEX].len > 0)
        prefers_markdown = false;
    if (bundle.len <= MAX_PARSED_BYTES)
        figures_describe_bundle(bundle, text);
    if (text->len == 0 &&
        ((prefers_markdown && items[MARKDOWN].len > 0) || says_nothing(buffer_bytes(&plain))))
        write_others(bundle, items, text);
    if (text->len > 0)
        return false;
    buffer_append(text, buffer_bytes(&plain));
    return items[PLAIN].len > 0;
}

bool bundle_text_write_plain(struct bytes bundle, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = {0};
    bool is_plain = choose(bundle, false, &text);

    buffer_append(out, buffer_bytes(&text));
    return is_plain;
}

void bundle_text_write(struct bytes bundle, struct buffer *out)
{
    AUTO_BUFFER struct buffer chosen = {0};
    bool is_plain = choose(bundle, true, &chosen);
    struct bytes text = buffer_bytes(&chosen);
    struct bundle_type type;
    struct bytes item;

    /* The class in which IPython wraps what it is asked to display is of no interest. */
    bool is_wrapper = is_plain && (bytes_starts_with(text, "<IPython.core.display.") ||
                                   bytes_starts_with(text, "<IPython.lib.display."));
    bool is_unread = is_wrapper || (!is_plain && text.len == 0);

    if (find_type(bundle, "image/", &type, &item) ||
        (is_unread &&
         (find_type(bundle, types[HTML], &type, &item) || find_type(bundle, "", &type, &item)))) {
        text = is_wrapper ? BYTES("") : text;
        buffer_format(out, "[%s]%s", type.text, text.len > 0 ? " " : "");
    }
    buffer_append(out, text);
}
