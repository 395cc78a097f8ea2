#pragma once

#include "gateway/server/router.h"

/* The files that `make console` bundles, at / and under /console/. */
struct page;

struct page *page_new(struct router *router);
void page_free(struct page *page);

bool page_is_built(struct page *page);
