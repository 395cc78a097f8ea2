#pragma once

#include "protocol/jupyter/message.h"

#define WIDGET_VIEW_TYPE "application/vnd.jupyter.widget-view+json"

/* Keeps the text of a displayed ipywidget, such as a progress bar, up to date. A widget's display
 * has text for its first state only, and the later ones travel as comm messages. These are turned
 * into ordinary updates of that display. One of these follows the messages of one request. */
struct widgets;

void widgets_free(struct widgets *widgets);

/* Takes note of any message, and makes `*widgets` when the first widget opens. Returns a new
 * reference to what should be recorded: the message itself or, for a widget's display, a copy with
 * a display id. */
struct message *widgets_follow(struct widgets **widgets, struct message *message);

/* An update_display_data for a display whose text is out of date, or NULL once there is none.
 * `widgets` may be NULL. */
struct message *widgets_next_update(struct widgets *widgets);
