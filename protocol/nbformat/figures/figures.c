#include "protocol/nbformat/figures/figures.h"

#include "protocol/base/json_check.h"
#include "protocol/base/members.h"
#include "protocol/html/tokens.h"
#include "protocol/nbformat/bundle.h"
#include "protocol/nbformat/figures/libraries.h"

static const struct {
    const char *type_start;
    void (*describe)(struct account *account, struct bytes figure);
} media_types[] = {
    {"application/vnd.plotly.", plotly_describe},
    {"application/vnd.vegalite.", vega_describe},
    {"application/vnd.vega.", vega_describe},
};

/* Each library's script has the figure as JSON literals, after a lead. */
static const struct call {
    const char *library;
    const char *lead;
    const char *keys[3]; /* the names to give the literals; none if the first is the figure */
    void (*describe)(struct account *account, struct bytes figure);
} calls[] = {
    {"Plotly", "Plotly.newPlot(", {"element", "data", "layout"}, plotly_describe},
    {"vegaEmbed", "})(", .describe = vega_describe},
    {"vegaEmbed", " spec = ", .describe = vega_describe},
    {"Bokeh", " docs_json = ", .describe = bokeh_describe},
};

void figures_describe_bundle(struct bytes bundle, struct buffer *out)
{
    struct json_raw_cursor items = {.container = bundle};
    struct account account = account_start(bundle.len, out);
    struct bundle_type type;

    while (account.lines == 0 && json_raw_next(&items)) {
        if (!bundle_type_read(items.key, &type))
            continue;
        for (size_t i = 0; i < ARRAY_LEN(media_types); i++) {
            AUTO_BUFFER struct buffer figure = {0};

            /* Altair's type ends in ".json", which makes its item text. */
            if (bytes_starts_with(bytes_of(type.text), media_types[i].type_start) &&
                bundle_decode(type.text, items.value, &figure) &&
                json_check_object(buffer_bytes(&figure)))
                media_types[i].describe(&account, buffer_bytes(&figure));
        }
    }
    account_end(&account);
}

/* Moves `*script` past the first `part`. */
static bool skip_past(struct bytes *script, const char *part)
{
    const char *found = memmem(script->data, script->len, part, strlen(part));

    if (found)
        *script = bytes_slice(*script, (size_t)(found - script->data) + strlen(part), script->len);
    return found != NULL;
}

/* Takes a string, or what stands between matching brackets. It may not be JSON. */
static struct bytes take_literal(struct bytes *script)
{
    struct bytes text = *script;
    bool in_string = false;
    size_t depth = 0;
    size_t start = 0;

    while (start < text.len && (text.data[start] == ',' || (unsigned char)text.data[start] <= ' '))
        start++;

    size_t end = start;
    for (; end < text.len && (end == start || in_string || depth > 0); end++) {
        char byte = text.data[end];

        if (in_string && byte == '\\' && end + 1 < text.len)
            end++;
        else if (byte == '"')
            in_string = !in_string;
        else if (!in_string && (byte == '{' || byte == '['))
            depth++;
        else if (!in_string && depth > 0 && (byte == '}' || byte == ']'))
            depth--;
    }
    *script = bytes_slice(text, end, text.len);
    return bytes_slice(text, start, end);
}

static void describe_call(struct account *account, const struct call *call, struct bytes *script)
{
    AUTO_BUFFER struct buffer written = {0};
    AUTO_BUFFER struct buffer figure = {0};

    if (call->keys[0]) {
        buffer_add(&written, "{");
        for (size_t i = 0; i < ARRAY_LEN(call->keys); i++)
            members_add(&written, call->keys[i], take_literal(script));
        buffer_add(&written, "}");
    } else {
        buffer_append(&written, take_literal(script));
    }
    if (json_check_mend(buffer_bytes(&written), &figure))
        call->describe(account, buffer_bytes(&figure));
}

static void describe_calls(struct account *account, struct bytes script)
{
    for (const struct call *call = calls; call < calls + ARRAY_LEN(calls); call++) {
        struct bytes rest = script;

        if (!memmem(script.data, script.len, call->library, strlen(call->library)))
            continue;
        while (account->lines < ACCOUNT_MAX_LINES && skip_past(&rest, call->lead))
            describe_call(account, call, &rest);
    }
}

void figures_describe_script(struct bytes script, struct buffer *out)
{
    struct account account = account_start(script.len, out);

    describe_calls(&account, script);
    account_end(&account);
}

void figures_describe_html(struct bytes html, struct buffer *out)
{
    struct account account = account_start(html.len, out);
    struct html_reader reader = {.rest = html};

    for (struct html_token token; html_next(&reader, &token);) {
        if (token.kind == HTML_RAW_TEXT)
            describe_calls(&account, token.text);
    }
    account_end(&account);
}
