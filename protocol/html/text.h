#pragma once

#include "protocol/base/buffer.h"

/* Appends what a browser would show of `html`, or of SVG: tables, lists and headings as in
 * Markdown, a link with its address, and an image or a frame as a few words in brackets. No script
 * is run and no style sheet is read. It takes any bytes, and the time taken and the size of the
 * result are linear in their number. */
void html_text(struct bytes html, struct buffer *out);
