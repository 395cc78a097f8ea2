#pragma once

#include "protocol/base/buffer.h"

/* What one ipywidget shows, in words. A `state` is raw JSON, as its comm's messages carry it. */

enum {
    WIDGET_TRAIT_COUNT = 8
};

/* The traits that matter to its text. Starts as {0}. */
struct widget_state {
    struct buffer traits[WIDGET_TRAIT_COUNT];
};

void widget_state_clear(struct widget_state *widget);

/* Whether a first state is that of a widget, and of no layout or style. */
bool widget_state_is_visible(struct bytes state);

/* Takes the traits that `state` has, and returns whether any that matters has changed. */
bool widget_state_update(struct widget_state *widget, struct bytes state);

/* A list of "IPY_MODEL_ID", or absent. They lie in a row or else one below another. */
struct bytes widget_state_children(const struct widget_state *widget);
bool widget_state_is_row(const struct widget_state *widget);

/* Continues the line with its own text. `next` is the widget to its right, or NULL. */
void widget_state_write(const struct widget_state *widget, const struct widget_state *next,
                        struct buffer *out);
