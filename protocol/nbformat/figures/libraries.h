#pragma once

#include "protocol/nbformat/figures/account.h"

/* Each takes any raw JSON object, and reads it as that library lays a figure out. */

void plotly_describe(struct account *account, struct bytes figure);
void vega_describe(struct account *account, struct bytes specification);
void bokeh_describe(struct account *account, struct bytes documents);
