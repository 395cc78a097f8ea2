#include "protocol/nbformat/widget_text.h"

#include <stdlib.h>

#include "protocol/base/members.h"
#include "protocol/html/text.h"

#define MAX_TRAIT_BYTES (16 * KIB)

enum {
    BAR_WIDTH = 10
};

enum trait {
    MODEL,
    DESCRIPTION,
    VALUE,
    MIN_VALUE,
    MAX_VALUE,
    INDEX,
    LABELS,
    CHILDREN,
};

static const char *const keys[WIDGET_TRAIT_COUNT] = {
    "_model_name", "description", "value", "min", "max", "index", "_options_labels", "children"};

void widget_state_clear(struct widget_state *widget)
{
    for (size_t i = 0; i < WIDGET_TRAIT_COUNT; i++)
        buffer_clear(&widget->traits[i]);
}

bool widget_state_is_visible(struct bytes state)
{
    struct bytes model = json_raw_inside(json_raw_member(state, keys[MODEL]));

    return model.len > 0 && !bytes_is(model, "LayoutModel") &&
           !bytes_ends_with(model, "StyleModel");
}

bool widget_state_update(struct widget_state *widget, struct bytes state)
{
    struct bytes found[WIDGET_TRAIT_COUNT];
    bool has_changed = false;

    members_pick(state, keys, WIDGET_TRAIT_COUNT, found);
    for (size_t i = 0; i < WIDGET_TRAIT_COUNT; i++) {
        if (found[i].len == 0 || bytes_equal(found[i], buffer_bytes(&widget->traits[i])))
            continue;
        has_changed = true;
        buffer_clear(&widget->traits[i]);
        buffer_append(&widget->traits[i],
                      found[i].len > MAX_TRAIT_BYTES ? BYTES("\"…\"") : found[i]);
    }
    return has_changed;
}

static struct bytes trait(const struct widget_state *widget, enum trait which)
{
    return buffer_bytes(&widget->traits[which]);
}

static struct bytes model_of(const struct widget_state *widget)
{
    return json_raw_inside(trait(widget, MODEL));
}

struct bytes widget_state_children(const struct widget_state *widget)
{
    return trait(widget, CHILDREN);
}

bool widget_state_is_row(const struct widget_state *widget)
{
    return bytes_is(model_of(widget), "HBoxModel") || bytes_is(model_of(widget), "BoxModel");
}

static bool is_html(const struct widget_state *widget)
{
    return bytes_starts_with(model_of(widget), "HTML");
}

static void write_value(struct bytes value, struct buffer *out)
{
    if (json_raw_is_string(value))
        json_raw_decode(value, out);
    else
        buffer_append(out, value);
}

/* tqdm's bar has its figures in the text to its right. */
static void write_bar(const struct widget_state *widget, bool is_explained, struct buffer *out)
{
    double value = strtod(trait(widget, VALUE).data, NULL);
    double least = strtod(trait(widget, MIN_VALUE).data, NULL);
    double most = strtod(trait(widget, MAX_VALUE).data, NULL);

    buffer_add(out, "|");
    for (int i = 1; i <= BAR_WIDTH; i++)
        buffer_add(out, (value - least) * BAR_WIDTH >= i * (most - least) ? "█" : " ");
    buffer_add(out, "|");
    if (!is_explained)
        buffer_format(out, " %.15g/%.15g", value, most);
}

static struct bytes chosen_label(const struct widget_state *widget)
{
    struct json_raw_cursor labels = {.container = trait(widget, LABELS)};
    int64_t index;

    if (json_raw_integer(trait(widget, INDEX), &index)) {
        for (int64_t i = 0; json_raw_next(&labels); i++) {
            if (i == index)
                return labels.value;
        }
    }
    return trait(widget, INDEX);
}

static void write_control(const struct widget_state *widget, struct buffer *out)
{
    struct bytes model = model_of(widget);
    struct bytes value = trait(widget, INDEX).len > 0 ? chosen_label(widget) : trait(widget, VALUE);

    if (bytes_ends_with(model, "Model"))
        model.len -= strlen("Model");
    buffer_add(out, "[");
    buffer_append(out, model);
    if (value.len > 0 && !bytes_is(model, "Password")) {
        buffer_add(out, ": ");
        write_value(value, out);
    }
    buffer_add(out, "]");
}

static void separate(struct buffer *out)
{
    if (out->len > 0 && !isspace((unsigned char)out->data[out->len - 1]))
        buffer_add(out, " ");
}

void widget_state_write(const struct widget_state *widget, const struct widget_state *next,
                        struct buffer *out)
{
    struct bytes model = model_of(widget);
    AUTO_BUFFER struct buffer html = {0};

    /* What an Output takes is among the cell's own outputs. */
    if (trait(widget, CHILDREN).len > 0 || bytes_is(model, "OutputModel"))
        return;
    if (json_raw_inside(trait(widget, DESCRIPTION)).len > 0) {
        separate(out);
        json_raw_decode(trait(widget, DESCRIPTION), out);
    }
    if (bytes_ends_with(model, "ProgressModel")) {
        write_bar(widget, next && is_html(next), out);
        return;
    }
    separate(out);
    if (is_html(widget)) {
        json_raw_decode(trait(widget, VALUE), &html);
        html_text(buffer_bytes(&html), out);
    } else if (bytes_is(model, "LabelModel")) {
        write_value(trait(widget, VALUE), out);
    } else {
        write_control(widget, out);
    }
}
