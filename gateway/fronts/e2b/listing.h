#pragma once

#include "gateway/server/router.h"

/* The handler for ListDir. */
bool e2b_list_directory(const struct call *call, struct error *err);
