#pragma once

#include "protocol/base/buffer.h"

/* A short account of a figure that only a browser could draw: its title, its axes, and each series
 * with its kind and its values. It knows Plotly, Vega-Lite (Altair), Vega and Bokeh. Each function
 * appends nothing if it finds no figure, and takes time linear in its input. */

/* For a valid bundle in which one has a media type of its own. */
void figures_describe_bundle(struct bytes bundle, struct buffer *out);

/* For the figures that some JavaScript would draw, or the scripts in some HTML. */
void figures_describe_script(struct bytes script, struct buffer *out);
void figures_describe_html(struct bytes html, struct buffer *out);
