#pragma once

#include <sqlite3.h>

#include "protocol/base/error.h"

/* Fails, having changed nothing, for a file that is not ours or comes from a later version. */
bool schema_is_known(sqlite3 *db, struct error *err);

/* Brings the database to the present version, one transaction per step. */
bool schema_migrate(sqlite3 *db, struct error *err);
