#pragma once

#include "gateway/client/job.h"
#include "gateway/client/sse.h"

/* Reads the events of an execution or a command up to `done`. A broken connection is taken up where
 * it broke. Set the members above the gap, and zero the rest. */
struct event_source {
    struct job *job;
    const char *path; /* ends in "?" or "&" */
    bool (*take)(const struct sse_event *event, void *context, struct error *err);
    bool (*go_on)(void *context); /* as for a request */
    void *context;

    char *cursor;
    struct sse_parser parser;
    int retry_ms;
    bool is_done;
};

/* The data of each event that `take` gets is a JSON object. After a failure, whose `errnum` is as
 * for api_send, another call goes on from the same place. */
bool event_source_read(struct event_source *source, struct error *err);
void event_source_clear(struct event_source *source);
