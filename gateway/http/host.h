#pragma once

#include <stdbool.h>

/* Whether a URL's host, without its port, can only mean this machine. Nothing is looked up. */
bool http_host_is_loopback(const char *name);
