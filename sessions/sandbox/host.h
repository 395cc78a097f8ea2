#pragma once

#include "sessions/policy/public.h"
#include "sessions/sandbox/cleaner.h"
#include "sessions/sandbox/limits/host_limits.h"
#include "sessions/sandbox/lineage.h"
#include "sessions/sandbox/template/template.h"

/* What all the sandboxes of one gateway share. It outlives them. */
struct sandbox_host {
    struct host_ids ids;
    struct host_limits *host_limits;
    struct templates *templates;
    struct cleaner *cleaner;
    struct lineages lineages;
};
