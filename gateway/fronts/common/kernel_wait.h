#pragma once

#include "gateway/http/request.h"
#include "protocol/base/uuid.h"
#include "sessions/kernel/kernel.h"
#include "sessions/session/manager.h"

/* Requests that are answered when a kernel has changed. */

struct kernel_wait {
    struct http_request *request;
    struct kernel *kernel;
    void *context; /* these two are only passed on */
    struct uuid subject;

    /* Must answer the request. */
    void (*on_ready)(const struct kernel_wait *wait);

    /* Optional, for clearing up what nobody else knows of: the kernel could not start, and the
     * request has been answered with the cause; or the client left first. */
    void (*on_failure)(const struct kernel_wait *wait, const char *why);
    void (*on_leave)(const struct kernel_wait *wait, const char *why);
};

/* Calls on_ready once the kernel is ready, or has taken so long that the client would give up. */
void kernel_wait_until_ready(struct event_base *loop, const struct kernel_wait *wait);

/* Answers 204 once the kernel has gone. */
void kernel_wait_until_gone(struct http_request *request, struct kernel *kernel);

/* Answers for a session that is ending, or has ended, when the last of its processes has gone. Its
 * room under the caps is then free. The answer is 204, unless `answer` is given to make it. */
void kernel_wait_until_session_gone(struct http_request *request, struct manager *manager,
                                    const char *id,
                                    void (*answer)(struct http_request *request,
                                                   struct manager *manager, const char *id));
