#pragma once

#include "protocol/base/error.h"

/* Brings up the one interface of a new network namespace. */
bool loopback_raise(struct error *err);
