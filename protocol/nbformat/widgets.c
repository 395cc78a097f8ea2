#include "protocol/nbformat/widgets.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/hash.h"
#include "protocol/base/members.h"
#include "protocol/jupyter/compose.h"
#include "protocol/nbformat/widget_text.h"

/* A larger message is not read, so the widget keeps the text that it had. */
#define MAX_CONTENT_BYTES (64 * KIB)

enum {
    MAX_WIDGETS = 1024, /* past them, the one unused for longest is forgotten */
    MAX_SHOWN = 256,    /* in one display */
    MAX_VIEW_BYTES = 256,
    MAX_TEXT_BYTES = 16384,
};

struct widget {
    struct widget_state state;
    uint64_t used_at;
    uint64_t root; /* the widget in whose display it is, or 0 */

    /* For one that is itself displayed. */
    char *view;
    bool is_stale;
    bool is_closed;
};

struct widgets {
    uint64_t ids[MAX_WIDGETS];
    struct widget *all[MAX_WIDGETS];
    size_t count;
    size_t stale_count;
    uint64_t clock;
};

static void widget_free(struct widget *widget)
{
    widget_state_clear(&widget->state);
    free(widget->view);
    free(widget);
}

void widgets_free(struct widgets *widgets)
{
    for (size_t i = 0; widgets && i < widgets->count; i++)
        widget_free(widgets->all[i]);
    free(widgets);
}

static uint64_t id_of(struct bytes name)
{
    static const char reference[] = "IPY_MODEL_";
    struct bytes text = json_raw_inside(name);

    if (bytes_starts_with(text, reference))
        text = bytes_slice(text, strlen(reference), text.len);
    return hash_bytes(text) | 1;
}

static struct widget *find(struct widgets *widgets, uint64_t id)
{
    for (size_t i = 0; i < widgets->count; i++) {
        if (widgets->ids[i] == id) {
            widgets->all[i]->used_at = ++widgets->clock;
            return widgets->all[i];
        }
    }
    return NULL;
}

static void note_change(struct widgets *widgets, const struct widget *widget)
{
    struct widget *root = find(widgets, widget->root);

    if (root && root->view && !root->is_stale) {
        root->is_stale = true;
        widgets->stale_count++;
    }
}

static size_t least_used(const struct widgets *widgets)
{
    size_t least = 0;

    for (size_t i = 1; i < widgets->count; i++) {
        if (widgets->all[i]->used_at < widgets->all[least]->used_at)
            least = i;
    }
    return least;
}

static void open_widget(struct widgets *widgets, uint64_t id, struct bytes state)
{
    size_t place = widgets->count < MAX_WIDGETS ? widgets->count++ : least_used(widgets);

    if (widgets->all[place]) {
        widgets->stale_count -= widgets->all[place]->is_stale;
        widget_free(widgets->all[place]);
    }
    widgets->ids[place] = id;
    widgets->all[place] = alloc_zeroed(sizeof(struct widget));
    widgets->all[place]->used_at = ++widgets->clock;
    widget_state_update(&widgets->all[place]->state, state);
}

/* One rendering of a display. */
struct walk {
    struct widgets *widgets;
    uint64_t root;
    size_t shown;
    struct buffer text;
};

/* Returns the widget, unless it is unknown or was left out. */
static struct widget *visit(struct walk *walk, uint64_t id)
{
    if (++walk->shown > MAX_SHOWN || walk->text.len > MAX_TEXT_BYTES)
        return NULL;

    struct widget *widget = find(walk->widgets, id);
    if (widget && !widget->view)
        widget->root = walk->root;
    return widget && !widget->is_closed ? widget : NULL;
}

static void write_widget(struct walk *walk, const struct widget *widget, const struct widget *next)
{
    struct json_raw_cursor children = {.container = widget_state_children(&widget->state)};
    bool is_row = widget_state_is_row(&widget->state);
    const struct widget *held = NULL;

    widget_state_write(&widget->state, next ? &next->state : NULL, &walk->text);

    /* Each is written once the next is known, as its text depends on that. */
    for (bool has_more = true; has_more;) {
        has_more = walk->shown < MAX_SHOWN && json_raw_next(&children);

        const struct widget *child = has_more ? visit(walk, id_of(children.value)) : NULL;
        if (held) {
            write_widget(walk, held, is_row ? child : NULL);
            if (!is_row)
                buffer_end_line(&walk->text);
        }
        held = child;
    }
}

static void write_display(struct widgets *widgets, uint64_t id, struct buffer *out)
{
    struct walk walk = {.widgets = widgets, .root = id};
    const struct widget *root = visit(&walk, id);

    if (root)
        write_widget(&walk, root, NULL);
    if (walk.shown >= MAX_SHOWN || walk.text.len > MAX_TEXT_BYTES)
        buffer_add(&walk.text, "…");
    json_raw_add_string(out, bytes_trim(buffer_bytes(&walk.text)));
    buffer_clear(&walk.text);
}

static void write_transient(uint64_t id, struct buffer *out)
{
    AUTO_FREE char *name = alloc_format("widget-%" PRIx64, id);

    MEMBERS_WRITE(out, MEMBER_TEXT("display_id", name));
}

/* Absent if the bundle has more than a widget and its text, as that would be lost in an update. */
static struct bytes view_of(struct bytes bundle)
{
    struct bytes view = BYTES("");

    for (struct json_raw_cursor items = {.container = bundle}; json_raw_next(&items);) {
        if (json_raw_says(items.key, WIDGET_VIEW_TYPE))
            view = items.value;
        else if (!json_raw_says(items.key, "text/plain"))
            return BYTES("");
    }
    return view.len <= MAX_VIEW_BYTES && json_raw_is_object(view) ? view : BYTES("");
}

static struct message *follow_display(struct widgets *widgets, const struct message *message)
{
    struct bytes view = view_of(message_field(message, PART_CONTENT, "data"));
    struct bytes transient = message_field(message, PART_CONTENT, "transient");
    uint64_t id = id_of(json_raw_member(view, "model_id"));
    struct widget *widget = view.len > 0 ? find(widgets, id) : NULL;
    AUTO_BUFFER struct buffer ours = {0};
    AUTO_BUFFER struct buffer content = {0};

    if (!widget || json_raw_is_string(json_raw_member(transient, "display_id")))
        return NULL;
    free(widget->view);
    widget->view = alloc_substring(view.data, view.len);
    widget->root = id;

    /* The kernel's own text stands until something changes, but each part learns where it is. */
    write_display(widgets, id, &ours);
    buffer_clear(&ours);
    write_transient(id, &ours);
    members_replace(message->parts[PART_CONTENT], "transient", buffer_bytes(&ours), &content);
    return message_with_part(message, PART_CONTENT, buffer_bytes(&content), &(struct error){0});
}

static void follow_comm(struct widgets **widgets, const struct message *message)
{
    uint64_t id = id_of(message_field(message, PART_CONTENT, "comm_id"));
    struct bytes state = json_raw_member(message_field(message, PART_CONTENT, "data"), "state");
    struct widget *widget = *widgets ? find(*widgets, id) : NULL;

    if (widget) {
        widget->is_closed |= message_is(message, "comm_close");
        if (widget_state_update(&widget->state, state) || widget->is_closed)
            note_change(*widgets, widget);
    } else if (message_is(message, "comm_open") && widget_state_is_visible(state)) {
        *widgets = *widgets ?: alloc_zeroed(sizeof(**widgets));
        open_widget(*widgets, id, state);
    }
}

struct message *widgets_follow(struct widgets **widgets, struct message *message)
{
    if (message->channel != CHANNEL_IOPUB || message->parts[PART_CONTENT].len > MAX_CONTENT_BYTES)
        return message_retain(message);
    if (bytes_starts_with(message->type, "comm_"))
        follow_comm(widgets, message);
    if (*widgets && (message_is(message, "display_data") || message_is(message, "execute_result")))
        return follow_display(*widgets, message) ?: message_retain(message);
    return message_retain(message);
}

/* Thousands of inner progress bars may come and go while an outer one stands still. */
static void retire(struct widgets *widgets, uint64_t root)
{
    for (size_t i = 0; i < widgets->count; i++) {
        if (widgets->all[i]->root == root)
            widgets->all[i]->used_at = 0;
    }
}

struct message *widgets_next_update(struct widgets *widgets)
{
    AUTO_BUFFER struct buffer content = {0};
    size_t i = 0;

    if (!widgets || widgets->stale_count == 0)
        return NULL;
    while (!widgets->all[i]->is_stale)
        i++;
    widgets->all[i]->is_stale = false;
    widgets->stale_count--;
    buffer_add(&content, "{");
    members_begin(&content, "data", "{");
    members_add(&content, WIDGET_VIEW_TYPE, bytes_of(widgets->all[i]->view));
    members_add_key(&content, "text/plain");
    write_display(widgets, widgets->ids[i], &content);
    buffer_add(&content, "}");
    members_add(&content, "metadata", BYTES("{}"));
    members_add_key(&content, "transient");
    write_transient(widgets->ids[i], &content);
    buffer_add(&content, "}");
    if (widgets->all[i]->is_closed)
        retire(widgets, widgets->ids[i]);
    return compose_message(&(struct author){0}, CHANNEL_IOPUB, "update_display_data", BYTES("{}"),
                           buffer_bytes(&content));
}
