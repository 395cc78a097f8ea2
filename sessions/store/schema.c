#include "sessions/store/schema.h"

#include "protocol/base/alloc.h"

/* "cblk" */
#define APPLICATION_ID 0x63626c6b

/* For triggers on cells. */
#define DELETE_IF_UNSHOWN                                                            \
    "DELETE FROM executions WHERE key = old.execution AND status = 'inherited' AND " \
    "NOT EXISTS (SELECT 1 FROM cells WHERE execution = old.execution AND shared_until NOTNULL);"

/* Step N leads to version N + 1, which is kept as the file's user_version. What users have stored
 * must open in every later release: never edit a step that has been released, only add one.
 *
 * Times are microseconds since the epoch. Users' text and JSON are blobs, kept byte for byte. */
static const char *const steps[] = {
    "CREATE TABLE sessions ("
    "  key INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  id TEXT NOT NULL UNIQUE,"
    "  owner TEXT NOT NULL,"
    "  workspace TEXT,"         /* a name; NULL for the session's own */
    "  settings BLOB NOT NULL," /* JSON: kernel, profile, limits, env, network, metadata */
    "  created INTEGER NOT NULL,"
    "  last_activity INTEGER NOT NULL,"
    "  stopped INTEGER," /* NULL while it runs */
    "  stop_reason TEXT,"
    "  live BLOB,"                          /* JSON, while it runs: see session/recovery/live.h */
    "  deleted INTEGER NOT NULL DEFAULT 0," /* its rows are on their way out */
    "  recorded_bytes INTEGER NOT NULL DEFAULT 0,"
    "  workspace_bytes INTEGER NOT NULL DEFAULT 0," /* for retention, as of `measured` */
    "  measured INTEGER NOT NULL DEFAULT 0,"
    "  idempotency_key TEXT,"
    "  fingerprint INTEGER);" /* of the request that bore that key */
    "CREATE UNIQUE INDEX sessions_by_idempotency_key ON sessions (owner, idempotency_key)"
    "  WHERE idempotency_key IS NOT NULL;"
    "CREATE INDEX sessions_by_stop ON sessions (stopped);"
    "CREATE INDEX sessions_deleted ON sessions (key) WHERE deleted;"

    "CREATE TABLE executions ("
    "  key INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  id TEXT NOT NULL,"
    "  session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,"
    "  cell_id TEXT,"
    "  kernel TEXT NOT NULL,"
    "  status TEXT NOT NULL,"
    "  message_key INTEGER NOT NULL," /* of its request, by which late output finds it */
    "  last_output INTEGER NOT NULL DEFAULT 0,"
    "  recorded_bytes INTEGER NOT NULL DEFAULT 0,"
    "  execution_count INTEGER,"
    "  created INTEGER NOT NULL,"
    "  duration_us INTEGER NOT NULL DEFAULT 0,"
    "  truncated INTEGER NOT NULL DEFAULT 0,"
    "  state_lost INTEGER NOT NULL DEFAULT 0,"
    "  restored INTEGER NOT NULL DEFAULT 0,"
    "  idempotency_key TEXT,"
    "  fingerprint INTEGER,"
    "  last_event INTEGER NOT NULL DEFAULT 0," /* the shim's number for the latest recorded */
    "  plan BLOB," /* these two are JSON, until it ends: see executions/plan.h */
    "  progress BLOB,"
    "  error BLOB," /* these three are JSON, as the API shows them */
    "  files BLOB,"
    "  result_table BLOB,"
    "  code BLOB NOT NULL);"
    "CREATE INDEX executions_by_session ON executions (session);"
    "CREATE INDEX executions_by_message ON executions (session, message_key);"
    "CREATE UNIQUE INDEX executions_by_id ON executions (id);"
    "CREATE UNIQUE INDEX executions_by_idempotency_key ON executions (session, idempotency_key)"
    "  WHERE idempotency_key IS NOT NULL;"

    /* An execution's IOPub messages in order. Those that a clear_output hides are deleted. */
    "CREATE TABLE outputs ("
    "  execution INTEGER NOT NULL REFERENCES executions ON DELETE CASCADE,"
    "  number INTEGER NOT NULL,"
    "  type TEXT NOT NULL,"
    "  display TEXT," /* a name in `displays` */
    "  content BLOB NOT NULL);"
    "CREATE UNIQUE INDEX outputs_in_order ON outputs (execution, number);"
    "CREATE INDEX outputs_by_display ON outputs (display) WHERE display IS NOT NULL;"

    /* Those that a session remembers, running or not. */
    "CREATE TABLE commands ("
    "  session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,"
    "  number INTEGER NOT NULL,"
    "  json BLOB NOT NULL,"
    "  PRIMARY KEY (session, number)) WITHOUT ROWID;"

    /* One with no session is an import's draft, or has been replaced and is on its way out. */
    "CREATE TABLE notebooks ("
    "  key INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  session INTEGER UNIQUE REFERENCES sessions ON DELETE CASCADE,"
    "  cell_count INTEGER NOT NULL DEFAULT 0,"
    "  bytes INTEGER NOT NULL DEFAULT 0);"

    /* Apart, because it can hold megabytes of widget state and each new cell rewrites the above. */
    "CREATE TABLE notebook_metadata ("
    "  notebook INTEGER PRIMARY KEY REFERENCES notebooks ON DELETE CASCADE,"
    "  json BLOB NOT NULL);"

    "CREATE TABLE cells ("
    "  key INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  notebook INTEGER NOT NULL REFERENCES notebooks ON DELETE CASCADE,"
    "  id TEXT NOT NULL,"
    "  position INTEGER NOT NULL,"
    "  execution INTEGER,"      /* the key of its latest, whose outputs it shows */
    "  type INTEGER NOT NULL,"  /* enum cell_type */
    "  bytes INTEGER NOT NULL," /* of the rest, which are as in struct cell */
    "  execution_count BLOB NOT NULL,"
    "  metadata BLOB NOT NULL,"
    "  source BLOB NOT NULL,"
    "  attachments BLOB NOT NULL,"
    "  outputs BLOB NOT NULL);"
    "CREATE UNIQUE INDEX cells_by_id ON cells (notebook, id);"
    "CREATE INDEX cells_in_order ON cells (notebook, position);"
    "CREATE TRIGGER cell_added AFTER INSERT ON cells BEGIN UPDATE notebooks"
    "  SET cell_count = cell_count + 1, bytes = bytes + new.bytes WHERE key = new.notebook; END;"
    "CREATE TRIGGER cell_changed AFTER UPDATE OF bytes ON cells BEGIN UPDATE notebooks"
    "  SET bytes = bytes + new.bytes - old.bytes WHERE key = new.notebook; END;"
    "CREATE TRIGGER cell_deleted AFTER DELETE ON cells BEGIN UPDATE notebooks"
    "  SET cell_count = cell_count - 1, bytes = bytes - old.bytes WHERE key = old.notebook; END;",

    /* Version 2. */
    "ALTER TABLE sessions ADD COLUMN command_bytes INTEGER NOT NULL DEFAULT 0;" /* as of its stop */

    "ALTER TABLE executions ADD COLUMN files_truncated INTEGER NOT NULL DEFAULT 0;"

    /* See outputs/displays.h. */
    "CREATE TABLE displays ("
    "  session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,"
    "  name TEXT NOT NULL," /* a hash of the display_id */
    "  uses INTEGER NOT NULL,"
    "  content BLOB,"
    "  UNIQUE (session, name));"
    "UPDATE outputs SET display = substr(display, instr(display, ':') + 1) WHERE display NOTNULL;"
    "DROP INDEX outputs_by_display;"
    "CREATE INDEX outputs_by_display ON outputs (execution, display, type) WHERE display NOTNULL;"
    "INSERT INTO displays (session, name, uses) SELECT session, display, count(*)"
    "  FROM outputs JOIN executions ON key = execution"
    "  WHERE display NOTNULL AND type = 'display_data' GROUP BY session, display;"

    /* The first row of each output as a notebook lists them, where the rows of a stream are one. */
    "CREATE TABLE output_starts ("
    "  execution INTEGER NOT NULL REFERENCES executions ON DELETE CASCADE,"
    "  position INTEGER NOT NULL,"
    "  number INTEGER NOT NULL,"
    "  stream INTEGER NOT NULL," /* enum output_stream */
    "  PRIMARY KEY (execution, position)) WITHOUT ROWID;"
    "INSERT INTO output_starts"
    "  SELECT execution, row_number() OVER (PARTITION BY execution ORDER BY number) - 1,"
    "    number, stream FROM ("
    "    SELECT *, lag(stream) OVER (PARTITION BY execution ORDER BY number) AS before FROM ("
    "      SELECT execution, number, iif(type != 'stream', 0,"
    "        iif(CAST(substr(content, 10, 6) AS TEXT) = 'stderr', 2, 1)) AS stream"
    "      FROM outputs WHERE type NOT IN ('clear_output', 'update_display_data')))"
    "  WHERE stream = 0 OR stream IS NOT before;"

    /* See outputs/sharing.h. */
    "ALTER TABLE cells ADD COLUMN shared_until INTEGER;"
    "CREATE INDEX cells_sharing ON cells (execution, shared_until, notebook)"
    "  WHERE shared_until NOTNULL;"
    "CREATE TRIGGER sharing_cell_deleted AFTER DELETE ON cells"
    "  WHEN old.shared_until NOTNULL BEGIN " DELETE_IF_UNSHOWN " END;"
    "CREATE TRIGGER sharing_cell_changed AFTER UPDATE OF execution ON cells"
    "  WHEN old.shared_until NOTNULL AND old.execution IS NOT new.execution"
    "  BEGIN " DELETE_IF_UNSHOWN " END;"
    "CREATE TRIGGER inherited_deleted AFTER DELETE ON executions WHEN old.status = 'inherited'"
    "  BEGIN UPDATE sessions SET recorded_bytes = recorded_bytes - old.recorded_bytes"
    "  WHERE key = old.session; END;"

    /* See notebook/state_log.h. Version 1 knew of no rollback or restart, so its sessions begin
     * with the cells that it would have replayed. */
    "CREATE TABLE state_log ("
    "  key INTEGER PRIMARY KEY,"
    "  session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,"
    "  kernel TEXT," /* NULL for all */
    "  kind INTEGER NOT NULL,"
    "  label TEXT,"        /* a mark's */
    "  target INTEGER,"    /* the mark that a return goes to */
    "  execution INTEGER," /* this and the rest are a run's */
    "  cell_id TEXT,"
    "  is_sql INTEGER,"
    "  timeout_ms INTEGER,"
    "  failed_line INTEGER,"
    "  supplies BLOB," /* JSON: inputs and env */
    "  code BLOB);"    /* in place of an execution, for what ran in a fork's parent */
    "CREATE INDEX state_log_by_session ON state_log (session);"
    "CREATE INDEX state_log_by_label ON state_log (session, label) WHERE label NOTNULL;"
    "INSERT INTO state_log (session, kernel, kind, execution, cell_id, is_sql, timeout_ms)"
    "  SELECT ran.session, iif(ran.kernel != 'sql', ran.kernel, coalesce("
    "      (SELECT kernel FROM executions WHERE session = ran.session AND kernel LIKE 'python%'),"
    "      'python3')), 0, max(ran.key), cell_id, ran.kernel = 'sql', 1"
    "  FROM executions AS ran CROSS JOIN notebooks USING (session)"
    "  CROSS JOIN cells ON notebook = notebooks.key AND cells.id = cell_id"
    "  WHERE status = 'ok' AND code = source GROUP BY cells.key ORDER BY ran.session, position;"

    /* See session/snapshot/snapshots.h. */
    "ALTER TABLE sessions ADD COLUMN snapshot TEXT;"
    "CREATE INDEX sessions_snapshots ON sessions (owner) WHERE snapshot NOTNULL AND NOT deleted;"

    "CREATE INDEX sessions_retained ON sessions"
    "  (owner, stopped, measured, recorded_bytes, workspace_bytes, command_bytes, deleted, "
    "snapshot)"
    "  WHERE stopped NOTNULL AND NOT deleted AND snapshot IS NULL;"

    /* Users' text must lie in leaf pages alone, for scrub.h, and so in a table with a rowid. */
    "ALTER TABLE commands RENAME TO old_commands;"
    "CREATE TABLE commands ("
    "  session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,"
    "  number INTEGER NOT NULL,"
    "  json BLOB NOT NULL,"
    "  UNIQUE (session, number));"
    "INSERT INTO commands SELECT * FROM old_commands;"
    "DROP TABLE old_commands;"

    /* What is kept of each command's streams, in blocks: see commands/stored_output.c. */
    "CREATE TABLE command_output ("
    "  session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,"
    "  command INTEGER NOT NULL," /* its number */
    "  stream INTEGER NOT NULL,"
    "  start INTEGER NOT NULL,"
    "  bytes BLOB NOT NULL,"
    "  UNIQUE (session, command, stream, start));"

    /* Further ids that lead to a session while it sleeps: those that Jupyter clients know. */
    "CREATE TABLE aliases ("
    "  id TEXT NOT NULL UNIQUE,"
    "  session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,"
    "  is_listed INTEGER NOT NULL);"
    "CREATE INDEX aliases_by_session ON aliases (session);"
    "CREATE INDEX aliases_listed ON aliases (is_listed) WHERE is_listed;"

    /* See refusals.h. */
    "CREATE TABLE refusals ("
    "  session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,"
    "  host TEXT NOT NULL,"
    "  port INTEGER NOT NULL,"
    "  reason TEXT NOT NULL,"
    "  count INTEGER NOT NULL,"
    "  last INTEGER NOT NULL);"
    "CREATE INDEX refusals_by_session ON refusals (session);"

    /* See move_log.h. */
    "ALTER TABLE sessions ADD COLUMN move TEXT;"
    "CREATE INDEX sessions_moving ON sessions (move) WHERE move NOTNULL;"
    "CREATE TABLE moves ("
    "  key INTEGER PRIMARY KEY,"
    "  id TEXT NOT NULL UNIQUE,"
    "  state INTEGER NOT NULL,"
    "  node TEXT NOT NULL,"
    "  owner TEXT NOT NULL,"
    "  workspace TEXT);"

    /* An import may have begun long before its session was sealed. */
    "CREATE TRIGGER sealed_notebook BEFORE UPDATE OF session ON notebooks"
    "  WHEN EXISTS (SELECT 1 FROM sessions WHERE key = new.session AND move NOTNULL)"
    "  BEGIN SELECT RAISE(ABORT, 'the session is moving to another node'); END;"

    /* See gateway/server/issued_tokens.c. */
    "CREATE TABLE tokens (name TEXT NOT NULL UNIQUE, json BLOB NOT NULL);"

    /* See gateway/server/sign_outs.h. */
    "CREATE TABLE sign_outs (name TEXT NOT NULL, expiry INTEGER NOT NULL, UNIQUE (name, expiry));"

    /* The latest idempotency keys that a cluster has asked this node about. */
    "CREATE TABLE asked_keys ("
    "  key INTEGER PRIMARY KEY,"
    "  digest BLOB NOT NULL UNIQUE,"
    "  asked INTEGER NOT NULL);",
};

static bool fail(sqlite3 *db, struct error *err)
{
    return error_set(err, ERROR_FAILED, "the store: %s", sqlite3_errmsg(db));
}

static bool read_number(sqlite3 *db, const char *pragma, int *number, struct error *err)
{
    sqlite3_stmt *statement = NULL;
    bool found = sqlite3_prepare_v2(db, pragma, -1, &statement, NULL) == SQLITE_OK &&
                 sqlite3_step(statement) == SQLITE_ROW;

    *number = found ? sqlite3_column_int(statement, 0) : 0;
    if (!found)
        fail(db, err);
    sqlite3_finalize(statement);
    return found;
}

bool schema_is_known(sqlite3 *db, struct error *err)
{
    int application;
    int version;

    if (!read_number(db, "PRAGMA application_id", &application, err) ||
        !read_number(db, "PRAGMA user_version", &version, err))
        return false;
    if (application != APPLICATION_ID && (application != 0 || version != 0))
        return error_set(err, ERROR_INVALID, "this database is not cellblock's");
    if (version < 0 || version > (int)ARRAY_LEN(steps)) {
        return error_set(err, ERROR_INVALID,
                         "the store has format version %d, and this cellblock reads up to %zu",
                         version, ARRAY_LEN(steps));
    }
    return true;
}

bool schema_migrate(sqlite3 *db, struct error *err)
{
    int version;

    if (!read_number(db, "PRAGMA user_version", &version, err))
        return false;
    for (; version < (int)ARRAY_LEN(steps); version++) {
        AUTO_FREE char *script =
            alloc_format("BEGIN; %s PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT;",
                         steps[version], APPLICATION_ID, version + 1);

        if (sqlite3_exec(db, script, NULL, NULL, NULL) != SQLITE_OK)
            return fail(db, err);
    }
    return true;
}
