#include "sessions/session/move/departure.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/tree.h"
#include "protocol/ipc/tarball.h"
#include "sessions/session/move/private.h"
#include "sessions/session/ops.h"

#define REASON "its node was drained"
#define SELECT_MEMBER                                                                 \
    "SELECT id, owner, snapshot, json_extract(CAST(settings AS TEXT), '$.profile'), " \
    "json_extract(CAST(settings AS TEXT), '$." SNAPSHOT_SETTING ".session') FROM sessions WHERE "

enum {
    FILES_WAIT_MS = 30 * 1000 /* for uploads and downloads that are under way */
};

struct departure {
    struct moves *moves;
    struct manager *manager;
    struct uuid id;
    char *subject;
    char *owner;
    char *workspace;
    char *snapshot;
    char *affinity;
    struct string_list sessions;
    struct string_list users; /* those, and any that have the workspace as a volume */
    char *awaited;
    struct move_offer offer;

    bool was_put_to_sleep;
    int64_t files_deadline_ms;
    bool is_sealed;
    struct hold *hold;
    struct string_list arguments; /* for the packer */
    int64_t measured_bytes;
    struct packer packer;
    bool is_offered;
    bool is_settled;
    struct chore chore;
};

static struct departure *make(struct moves *moves, struct uuid id, const char *owner,
                              const char *workspace)
{
    struct departure *departure = alloc_zeroed(sizeof(*departure));

    *departure = (struct departure){.moves = moves,
                                    .manager = moves->manager,
                                    .id = id,
                                    .owner = alloc_string(owner),
                                    .workspace = alloc_string(workspace),
                                    .packer = PACKER_NONE};
    return departure;
}

static bool read_members(struct departure *departure, struct sql sql, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(departure->manager->store, sql);
    struct move_offer *offer = &departure->offer;

    while (rows_next(&rows)) {
        const char *profile = rows_text(&rows, 3);

        string_list_add(&departure->sessions, rows_text(&rows, 0));
        alloc_replace(&departure->owner, rows_text(&rows, 1));
        alloc_replace(&departure->snapshot, rows_text(&rows, 2));
        alloc_replace(&departure->affinity, rows_text(&rows, 4));
        if (profile && !string_list_has(&offer->profiles, profile))
            string_list_add(&offer->profiles, profile);
    }
    if (departure->workspace)
        departure->subject = alloc_format("%s/%s", departure->owner, departure->workspace);
    else
        departure->subject =
            alloc_string(departure->sessions.count > 0 ? departure->sessions.items[0] : "");
    offer->id = departure->id.text;
    offer->owner = departure->owner;
    offer->workspace = departure->workspace;
    offer->snapshot = departure->snapshot;
    offer->sessions = (int64_t)departure->sessions.count;
    return rows_check(&rows, err);
}

static char *locate_files(const struct departure *departure)
{
    struct record record = {.id = uuid_of(departure->subject),
                            .owner = departure->owner,
                            .workspace = departure->workspace};

    return record_workspace_path(&record, departure->manager->state);
}

static bool exists(const struct departure *departure)
{
    AUTO_FREE char *files = locate_files(departure);

    return departure->sessions.count > 0 || (departure->workspace && file_is_directory(files));
}

static bool read_neighbours(struct departure *departure, struct error *err)
{
    const struct manager *manager = departure->manager;
    AUTO_STRINGS struct string_list volumes = {0};

    string_list_extend(&departure->users, &departure->sessions);
    if (!move_groups_name(&departure->moves->groups, departure->subject))
        return true;
    if (!move_groups_list_neighbours(manager->store, departure->subject,
                                     departure->workspace ? &departure->users : &volumes, err))
        return false;
    for (size_t i = 0; !departure->awaited && i < volumes.count; i++) {
        if (named_has(manager->workspaces, departure->owner, strchr(volumes.items[i], '/') + 1,
                      "."))
            departure->awaited = alloc_string(volumes.items[i]);
    }
    return true;
}

bool departures_begin(struct moves *moves, struct error *err)
{
    return move_groups_find(&moves->groups, moves->manager->store, err);
}

struct departure *departure_new(struct moves *moves, const char *subject, struct error *err)
{
    const char *slash = strchr(subject, '/');
    AUTO_FREE char *owner = alloc_substring(subject, slash ? (size_t)(slash - subject) : 0);
    struct departure *departure = make(moves, uuid_new(), owner, slash ? slash + 1 : NULL);

    if (read_members(departure,
                     slash ? SQL(SELECT_MEMBER "owner = ? AND workspace = ? AND NOT deleted AND "
                                               "snapshot IS NULL",
                                 SQL_TEXT(owner), SQL_TEXT(slash + 1))
                           : SQL(SELECT_MEMBER "id = ? AND NOT deleted AND snapshot IS NOT ''",
                                 SQL_TEXT(subject)),
                     err) &&
        (exists(departure) || error_set(err, ERROR_NOT_FOUND, "it has gone")) &&
        read_neighbours(departure, err))
        return departure;
    departure_free(departure);
    return NULL;
}

static void let_go(void *context)
{
    hold_free(TAKE(((struct departure *)context)->hold));
}

static void hold_files(struct departure *departure)
{
    AUTO_FREE char *files = locate_files(departure);
    struct error why;

    error_set(&why, ERROR_UNAVAILABLE, "the workspace is moving to another node");
    departure->is_sealed = true;
    departure->hold = hold_new(departure->manager->workspaces, files);
    hold_stall(departure->hold, &why, let_go, departure);
}

bool departures_recover(struct moves *moves,
                        void (*found)(struct departure *departure, const char *node, void *context),
                        void *context, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        moves->manager->store,
        SQL("SELECT id, owner, workspace, node FROM moves WHERE state = ?", SQL_INT(MOVE_OFFERED)));

    while (rows_next(&rows)) {
        struct departure *departure =
            make(moves, uuid_of(rows_text(&rows, 0)), rows_text(&rows, 1), rows_text(&rows, 2));

        if (!read_members(departure, SQL(SELECT_MEMBER "move = ?", SQL_TEXT(departure->id.text)),
                          err)) {
            departure_free(departure);
            return false;
        }
        hold_files(departure);
        found(departure, rows_text(&rows, 3), context);
    }
    return rows_check(&rows, err);
}

void departure_free(struct departure *departure)
{
    let_go(departure);
    packer_close(&departure->packer);
    string_list_clear(&departure->sessions);
    string_list_clear(&departure->users);
    free(departure->awaited);
    string_list_clear(&departure->offer.profiles);
    string_list_clear(&departure->arguments);
    free(departure->subject);
    free(departure->owner);
    free(departure->workspace);
    free(departure->snapshot);
    free(departure->affinity);
    free(departure);
}

const char *departure_subject(const struct departure *departure)
{
    return departure->subject;
}

const struct string_list *departure_sessions(const struct departure *departure)
{
    return &departure->sessions;
}

const struct move_offer *departure_offer(const struct departure *departure)
{
    return &departure->offer;
}

const char *departure_affinity(const struct departure *departure)
{
    const char *own = departure->affinity ?: departure->subject;

    return move_groups_name(&departure->moves->groups, own) ?: own;
}

const char *departure_bound_node(const struct departure *departure)
{
    return move_groups_node(&departure->moves->groups, departure->subject);
}

const char *departure_awaited_volume(const struct departure *departure)
{
    return departure->awaited;
}

static struct session *running_at(const struct departure *departure, size_t index)
{
    return ops_running(departure->manager, departure->users.items[index]);
}

bool departure_has_running(const struct departure *departure)
{
    for (size_t i = 0; i < departure->users.count; i++) {
        if (running_at(departure, i))
            return true;
    }
    return false;
}

static bool is_at_work(const struct session *session)
{
    const struct kernel *kernel;

    for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++) {
        if (kernel_is_busy(kernel) || kernel_is_starting(kernel))
            return true;
    }
    return session->waking || session->dump || !session_would_sleep_whole(session);
}

bool departure_is_busy(const struct departure *departure, bool is_patient)
{
    for (size_t i = 0; i < departure->users.count; i++) {
        const struct session *session = running_at(departure, i);

        if (session && (session->is_provisional || (is_patient && is_at_work(session))))
            return true;
    }
    return false;
}

void departures_force_sleep(struct moves *moves)
{
    for (struct session *each = NULL; (each = manager_next_session(moves->manager, each));) {
        if (!each->is_provisional && !session_is_ending(each))
            session_sleep(each, SLEEP_FORCED, REASON);
    }
}

static enum move_progress put_to_sleep(struct departure *departure, struct error *err)
{
    bool is_first = !departure->was_put_to_sleep;
    enum move_progress progress = MOVE_READY;

    departure->was_put_to_sleep = true;
    for (size_t i = 0; i < departure->users.count; i++) {
        struct session *session = running_at(departure, i);
        const char *id = departure->users.items[i];

        if (session && !is_first && !session_is_saving(session)) {
            error_set(err, ERROR_NO_SPACE, "its variables could not be saved");
            return MOVE_FAILED;
        }
        if (session && is_first)
            session_sleep(session, SLEEP_ASKED, REASON);
        if (session || manager_is_stopping(departure->manager, id))
            progress = MOVE_WORKING;
    }
    return progress;
}

static bool are_files_in_use(const struct departure *departure)
{
    const struct manager *manager = departure->manager;
    AUTO_FREE char *files = locate_files(departure);
    AUTO_ROWS struct rows snapshots_under_way = store_read(
        manager->store, SQL("SELECT 1 FROM sessions WHERE snapshot NOTNULL AND NOT deleted AND "
                            "owner = ? AND snapshot = '' AND move IS NULL",
                            SQL_TEXT(departure->owner)));

    return hold_has_jobs(manager->workspaces, files) ||
           (departure->workspace &&
            manager_count_users(manager, departure->owner, departure->workspace) > 0) ||
           !hold_check(manager->workspaces, files, &(struct error){0}) ||
           rows_next(&snapshots_under_way);
}

static bool check_members(const struct departure *departure, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(departure->manager->store,
                   SQL("SELECT count(*) FROM sessions WHERE move = ? AND NOT deleted AND "
                       "stopped NOTNULL AND snapshot IS NOT ''",
                       SQL_TEXT(departure->id.text)));

    return (rows_next(&rows) && rows_int(&rows, 0) == departure->offer.sessions &&
            exists(departure)) ||
           error_set(err, ERROR_CONFLICT, "it changed meanwhile");
}

static bool mark(struct departure *departure, struct error *err)
{
    return store_write(departure->manager->store,
                       departure->workspace
                           ? SQL("UPDATE sessions SET move = ? WHERE owner = ? AND workspace = ? "
                                 "AND NOT deleted AND snapshot IS NULL",
                                 SQL_TEXT(departure->id.text), SQL_TEXT(departure->owner),
                                 SQL_TEXT(departure->workspace))
                           : SQL("UPDATE sessions SET move = ? WHERE id = ?",
                                 SQL_TEXT(departure->id.text), SQL_TEXT(departure->subject)),
                       err) &&
           check_members(departure, err);
}

static void add_tree(struct departure *departure, const char *name, const char *path)
{
    if (!file_is_directory(path) || string_list_has(&departure->arguments, name))
        return;
    string_list_add(&departure->arguments, name);
    string_list_add(&departure->arguments, path);
    departure->measured_bytes +=
        disk_walk(AT_FDCWD, path, INT64_MAX, &departure->moves->is_stopping);
}

static bool add_session(struct departure *departure, const char *id, struct error *err)
{
    const struct state_dir *state = departure->manager->state;
    AUTO_FREE char *views = views_folder(state, id);
    AUTO_FREE char *saved = alloc_format("%s/saved/%s", state->path, id);
    AUTO_STRINGS struct string_list bases = {0};

    for (size_t i = 0; i < ARRAY_LEN(move_parts); i++) {
        AUTO_FREE char *name = alloc_format("%s.%s", id, move_parts[i]);
        AUTO_FREE char *path = alloc_format("%s/%s/%s", state->path, move_parts[i], id);

        add_tree(departure, name, path);
    }
    if (!move_list_bases(views, saved, &bases, err))
        return false;
    for (size_t i = 0; i < bases.count; i++) {
        AUTO_FROZEN struct frozen *base = frozen_load(state, bases.items[i], err);

        if (!base)
            return false;

        AUTO_FREE char *name = alloc_format("%s." MOVE_LAYER, base->layers[0].id.text);
        AUTO_FREE char *path = frozen_path(base, 0);
        add_tree(departure, name, path);
    }
    return true;
}

static bool survey(void *context, struct error *err)
{
    struct departure *departure = context;
    AUTO_FREE char *folder = move_folder(departure->moves, "out", departure->id.text);
    AUTO_FREE char *rows = alloc_format("%s/" TARBALL_ROWS, folder);
    AUTO_FREE char *files = locate_files(departure);
    struct stat info;

    if (!file_make_directories(folder, 0700, err) ||
        !tarball_rows_write(departure->manager->state, departure->id.text, rows, err) ||
        !vault_send_rows(departure->manager->state, rows,
                         buffer_bytes(&departure->moves->shared_key), err))
        return false;
    departure->measured_bytes = stat(rows, &info) == 0 ? info.st_size : 0;
    string_list_add(&departure->arguments, "pack");
    string_list_add(&departure->arguments, TARBALL_ROWS);
    string_list_add(&departure->arguments, rows);
    if (departure->workspace)
        add_tree(departure, MOVE_NAMED, files);
    for (size_t i = 0; i < departure->sessions.count; i++) {
        if (!add_session(departure, departure->sessions.items[i], err))
            return false;
    }
    return true;
}

enum move_progress departure_seal(struct departure *departure, struct error *err)
{
    enum move_progress progress = departure->is_sealed ? MOVE_READY : put_to_sleep(departure, err);

    if (progress != MOVE_READY)
        return progress;
    if (!departure->is_sealed && are_files_in_use(departure)) {
        departure->files_deadline_ms =
            departure->files_deadline_ms ?: clock_now_ms() + FILES_WAIT_MS;
        error_set(err, ERROR_CONFLICT, "its files are in use");
        return clock_now_ms() < departure->files_deadline_ms ? MOVE_WORKING : MOVE_FAILED;
    }
    if (!departure->is_sealed) {
        hold_files(departure);
        if (!pending_writes_settle(departure->manager->pending_writes, err) ||
            !mark(departure, err))
            return MOVE_FAILED;
    }
    progress = chore_run(departure->moves, &departure->chore, survey, departure, err);
    if (progress == MOVE_READY)
        departure->offer.bytes = departure->measured_bytes;
    return progress;
}

struct packer *departure_pack(struct departure *departure, struct error *err)
{
    packer_close(&departure->packer);
    return packer_start(&departure->packer, &departure->arguments, err) ? &departure->packer : NULL;
}

static bool note(struct departure *departure, enum move_state state, const char *node,
                 struct error *err)
{
    return move_log_write(departure->manager->store,
                          &(struct move_entry){departure->id.text, state, node, departure->owner,
                                               departure->workspace},
                          err);
}

static bool sync_store(void *context, struct error *err)
{
    return move_log_sync(((struct departure *)context)->manager->state, err);
}

enum move_progress departure_commit(struct departure *departure, const char *node,
                                    struct error *err)
{
    /* Retention may have deleted one as it was being packed. */
    if (!departure->is_offered &&
        (!check_members(departure, err) ||
         !move_groups_bind(&departure->moves->groups, departure->subject, node, err) ||
         !note(departure, MOVE_OFFERED, node, err)))
        return MOVE_FAILED;
    departure->is_offered = true;
    return chore_run(departure->moves, &departure->chore, sync_store, departure, err);
}

static bool delete_session(struct departure *departure, const char *id, const char *taker,
                           struct error *err)
{
    struct manager *manager = departure->manager;
    struct record record = {.id = uuid_of(id), .owner = departure->owner};
    AUTO_FREE char *why = alloc_format("it has moved to %s", taker);
    AUTO_ROWS struct rows rows = store_read(
        manager->store, SQL("SELECT key FROM sessions WHERE id = ? AND move = ? AND NOT deleted",
                            SQL_TEXT(id), SQL_TEXT(departure->id.text)));

    if (!rows_next(&rows))
        return rows_check(&rows, err);
    record.key = rows_int(&rows, 0);
    rows_close(&rows);
    if (departure->snapshot)
        return snapshot_delete(manager, &record, err);
    audit_record(audit_on(&record, OWNER_ADMIN), "session_move", json_pack("{ss}", "to", taker));
    return archive_delete_stopped(manager->archive, &record, why, err);
}

static bool delete_all(struct departure *departure, const char *taker, struct error *err)
{
    for (size_t i = 0; i < departure->sessions.count; i++) {
        if (!delete_session(departure, departure->sessions.items[i], taker, err))
            return false;
    }
    return !departure->workspace ||
           named_delete(departure->manager->workspaces, departure->owner, departure->workspace,
                        err) ||
           err->kind == ERROR_NOT_FOUND;
}

static bool tidy(void *context, struct error *err)
{
    struct departure *departure = context;
    AUTO_FREE char *folder = move_folder(departure->moves, "out", departure->id.text);

    packer_close(&departure->packer);
    return tree_remove(AT_FDCWD, folder, err) &&
           (!departure->workspace || move_sync_named(departure->moves, departure->owner, err));
}

/* The offer stays in the store until a workspace cannot come back with the power. */
enum move_progress departure_end(struct departure *departure, const char *taker, struct error *err)
{
    if (!departure->is_sealed)
        return MOVE_READY;
    if (taker && !departure->is_settled && !delete_all(departure, taker, err))
        return MOVE_FAILED;
    departure->is_settled = true;

    enum move_progress progress =
        chore_run(departure->moves, &departure->chore, tidy, departure, err);
    if (progress != MOVE_READY)
        return progress;
    return (taker ? note(departure, MOVE_GIVEN, taker, err)
                  : move_log_call_off(departure->manager->store, departure->id.text, err))
               ? MOVE_READY
               : MOVE_FAILED;
}
