#include "sessions/session/move/arrival.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/tree.h"
#include "protocol/ipc/tarball.h"
#include "sessions/session/move/private.h"

/* The offer counts blocks, and the tarball has headers, and what a file system had compressed. */
#define TARBALL_GROWTH 8
#define TARBALL_SLACK_BYTES ((int64_t)(16 * MIB))

struct arrival {
    struct moves *moves;
    struct manager *manager;
    struct uuid id;
    char *node;
    char *owner;
    char *workspace;
    char *snapshot;
    int64_t session_count;
    char *folder;

    struct packer packer;
    struct tarball_rows *rows;
    struct string_list sessions;
    enum {
        UNPACKING,
        STORING,
        PLACING,
        PREPARED,
        TAKEN,
    } stage;
    bool is_settled;
    struct chore chore;
};

static bool check_names(const struct manager *manager, const struct move_offer *offer,
                        struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_RECORD struct record snapshot = {0};

    if (offer->snapshot && snapshot_find(manager, offer->owner, offer->snapshot, &snapshot, err))
        return error_set(err, ERROR_CONFLICT, "it has a snapshot of that name");
    return !offer->workspace ||
           (named_locate(manager->workspaces, offer->owner, offer->workspace, &workspace, err) &&
            hold_check(manager->workspaces, workspace.directory, err) &&
            (!file_is_directory(workspace.directory) ||
             error_set(err, ERROR_CONFLICT, "it has a workspace of that name")));
}

/* Or retention would make room by deleting the token's others. */
static bool check_retention(const struct moves *moves, const struct move_offer *offer,
                            struct error *err)
{
    const struct retention_limits *limits = &moves->retention;
    AUTO_ROWS struct rows rows = store_read(
        moves->manager->store,
        SQL("SELECT count(*), sum(recorded_bytes + command_bytes + workspace_bytes) FROM sessions "
            "WHERE owner = ? AND stopped NOTNULL AND NOT deleted AND "
            "(snapshot IS NULL OR move NOTNULL) AND move IS NOT ?",
            SQL_TEXT(offer->owner), SQL_TEXT(offer->id)));

    if (!rows_next(&rows))
        return rows_check(&rows, err);
    if (rows_int(&rows, 0) + offer->sessions > limits->sessions)
        return error_set(err, ERROR_OVER_QUOTA, "the token would be over max_stopped_sessions");
    return limits->total_mb == 0 || offer->workspace ||
           rows_int(&rows, 1) + offer->bytes <= limits->total_mb * (int64_t)MIB ||
           error_set(err, ERROR_OVER_QUOTA, "the token would be over max_stopped_mb");
}

static bool check_disk(const struct manager *manager, int64_t bytes, struct error *err)
{
    struct statvfs disk;

    if (fstatvfs(manager->state->saved_fd, &disk) < 0)
        return error_errno(err, "measure the disk");
    return (int64_t)(disk.f_bavail * disk.f_frsize) - manager_reserve_bytes(manager) > bytes ||
           error_set(err, ERROR_NO_SPACE, "its disk has no room for %" PRId64 " bytes", bytes);
}

bool arrival_check(const struct moves *moves, const struct move_offer *offer, struct error *err)
{
    const struct manager *manager = moves->manager;

    for (size_t i = 0; i < offer->profiles.count; i++) {
        if (!profiles_find(manager->profiles, offer->profiles.items[i], err))
            return false;
    }
    return manager_is_ready(manager, err) && check_names(manager, offer, err) &&
           check_disk(manager, offer->bytes, err) &&
           (offer->snapshot
                ? snapshot_check_room(manager, offer->owner, offer->snapshot, offer->bytes, err)
                : check_retention(moves, offer, err));
}

struct arrival *arrival_new(struct moves *moves, const struct move_offer *offer, struct error *err)
{
    if (!arrival_check(moves, offer, err))
        return NULL;

    struct arrival *arrival = alloc_zeroed(sizeof(*arrival));
    *arrival = (struct arrival){.moves = moves,
                                .manager = moves->manager,
                                .id = uuid_of(offer->id),
                                .node = alloc_string(offer->node),
                                .owner = alloc_string(offer->owner),
                                .workspace = alloc_string(offer->workspace),
                                .snapshot = alloc_string(offer->snapshot),
                                .session_count = offer->sessions,
                                .folder = move_folder(moves, "in", offer->id),
                                .packer = PACKER_NONE};

    AUTO_FREE char *most =
        alloc_format("%" PRId64, TARBALL_GROWTH * offer->bytes + TARBALL_SLACK_BYTES);
    AUTO_FREE char *reserve = alloc_format("%" PRId64, manager_reserve_bytes(moves->manager));
    char *words[] = {"unpack", arrival->folder, most, reserve, NULL};

    if (file_make_directories(arrival->folder, 0700, err) &&
        packer_start(&arrival->packer, &(struct string_list){words, ARRAY_LEN(words) - 1}, err))
        return arrival;
    rmdir(arrival->folder);
    arrival_free(arrival);
    return NULL;
}

void arrival_free(struct arrival *arrival)
{
    packer_close(&arrival->packer);
    tarball_rows_free(arrival->rows);
    string_list_clear(&arrival->sessions);
    free(arrival->node);
    free(arrival->owner);
    free(arrival->workspace);
    free(arrival->snapshot);
    free(arrival->folder);
    free(arrival);
}

int arrival_stream(const struct arrival *arrival)
{
    return arrival->packer.stream;
}

enum move_progress arrival_unpack(struct arrival *arrival, struct error *err)
{
    enum move_progress progress =
        arrival->stage == UNPACKING ? packer_poll(&arrival->packer, err) : MOVE_READY;

    if (arrival->stage == UNPACKING && progress == MOVE_READY)
        arrival->stage = STORING;
    return progress;
}

/* The end of a lineage would take the files of the session that has come back. */
static bool list_sessions(struct arrival *arrival, struct error *err)
{
    const struct sandbox_host *sandboxes = &arrival->manager->sandboxes;
    AUTO_ROWS struct rows rows = store_read(
        arrival->manager->store,
        SQL("SELECT id FROM sessions WHERE move = ? AND owner = ? AND (?4 OR workspace IS ?3) AND "
            "stopped NOTNULL AND NOT deleted",
            SQL_TEXT(arrival->id.text), SQL_TEXT(arrival->owner), SQL_TEXT(arrival->workspace),
            SQL_INT(arrival->snapshot != NULL)));

    while (rows_next(&rows)) {
        const char *id = rows_text(&rows, 0);

        if (lineage_find(&sandboxes->lineages, id) || cleaner_is_clearing(sandboxes->cleaner, id))
            return error_set(err, ERROR_UNAVAILABLE, "an earlier copy is still being removed");
        string_list_add(&arrival->sessions, id);
    }
    return rows_check(&rows, err) &&
           ((int64_t)arrival->sessions.count == arrival->session_count ||
            error_set(err, ERROR_INVALID, "the tarball is not what was offered"));
}

static bool store_some(struct arrival *arrival, struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/" TARBALL_ROWS, arrival->folder);
    bool is_done;

    if (!arrival->rows && !vault_receive_rows(arrival->manager->state, path,
                                              buffer_bytes(&arrival->moves->shared_key), err))
        return false;
    arrival->rows =
        arrival->rows ?: tarball_rows_open(arrival->manager->store, path, arrival->id.text, err);
    if (!arrival->rows || !tarball_rows_take_some(arrival->rows, &is_done, err))
        return false;
    if (is_done)
        arrival->stage = PLACING;
    return !is_done || list_sessions(arrival, err);
}

/* The reference spells the sender's id for the layer. Once that is a layer here, LAYER.kept refers
 * to it, for the other views that share it. */
static bool place_base(const struct arrival *arrival, const char *reference, struct error *err)
{
    const struct state_dir *state = arrival->manager->state;
    struct uuid id = {0};

    if (readlink(reference, id.text, sizeof(id.text) - 1) < 0 || !uuid_is_valid(id.text))
        return error_set(err, ERROR_INVALID, "a view has no base");

    AUTO_FREE char *files = alloc_format("%s/%s." MOVE_LAYER, arrival->folder, id.text);
    AUTO_FREE char *kept = alloc_format("%s/%s.kept", arrival->folder, id.text);
    bool is_new = file_is_directory(files);
    AUTO_FROZEN struct frozen *base =
        is_new ? frozen_new(state, NULL, 0, err) : frozen_load(state, kept, err);
    AUTO_FREE char *path = base ? frozen_path(base, 0) : NULL;

    return base && (!is_new || (move_rename(files, path, err) && frozen_save(base, kept, err))) &&
           frozen_save(base, reference, err);
}

static bool place_session(const struct arrival *arrival, const char *id, struct error *err)
{
    AUTO_FREE char *views = alloc_format("%s/%s.views", arrival->folder, id);
    AUTO_FREE char *saved = alloc_format("%s/%s.saved", arrival->folder, id);
    AUTO_STRINGS struct string_list bases = {0};
    bool is_well = move_list_bases(views, saved, &bases, err);

    for (size_t i = 0; is_well && i < bases.count; i++)
        is_well = place_base(arrival, bases.items[i], err);
    for (size_t i = 0; is_well && i < ARRAY_LEN(move_parts); i++) {
        AUTO_FREE char *from = alloc_format("%s/%s.%s", arrival->folder, id, move_parts[i]);
        AUTO_FREE char *to =
            alloc_format("%s/%s/%s", arrival->manager->state->path, move_parts[i], id);

        is_well = move_rename(from, to, err);
    }
    return is_well;
}

static bool place(void *context, struct error *err)
{
    const struct arrival *arrival = context;
    const struct state_dir *state = arrival->manager->state;
    AUTO_FREE char *names = alloc_format("%s/named/%s", state->path, arrival->owner);

    for (size_t i = 0; i < arrival->sessions.count; i++) {
        if (!place_session(arrival, arrival->sessions.items[i], err))
            return false;
    }
    return (!arrival->workspace || file_make_directories(names, 0700, err)) &&
           (syncfs(state->saved_fd) == 0 || error_errno(err, "sync the files"));
}

enum move_progress arrival_prepare(struct arrival *arrival, struct error *err)
{
    if (arrival->stage == STORING && !store_some(arrival, err))
        return MOVE_FAILED;
    if (arrival->stage != PLACING)
        return arrival->stage == STORING ? MOVE_WORKING : MOVE_READY;

    enum move_progress progress = chore_run(arrival->moves, &arrival->chore, place, arrival, err);
    if (progress == MOVE_READY)
        arrival->stage = PREPARED;
    return progress;
}

static bool place_named(const struct arrival *arrival, struct error *err)
{
    return !arrival->workspace || move_place_named(arrival->moves, arrival->id.text, arrival->owner,
                                                   arrival->workspace, err);
}

bool arrival_take(struct arrival *arrival, struct error *err)
{
    struct manager *manager = arrival->manager;
    struct move_entry entry = {arrival->id.text, MOVE_TAKEN, arrival->node, arrival->owner,
                               arrival->workspace};
    struct move_offer offer = {.id = arrival->id.text,
                               .owner = arrival->owner,
                               .workspace = arrival->workspace,
                               .snapshot = arrival->snapshot,
                               .sessions = arrival->session_count};

    if (!arrival_check(arrival->moves, &offer, err) || !store_begin(manager->store, err) ||
        !store_finish(manager->store,
                      tarball_rows_publish(arrival->rows, err) &&
                          move_log_write(manager->store, &entry, err),
                      err))
        return false;
    arrival->stage = TAKEN;
    place_named(arrival, err); /* arrival_end reports a failure, and tries again */
    for (size_t i = 0; i < arrival->sessions.count; i++) {
        log_info(arrival->sessions.items[i], "it has come from %s", arrival->node);
        session_observers_tell(&manager->observers, arrival->sessions.items[i],
                               SESSION_EVENT_ARRIVED);
    }
    return true;
}

static bool discard_rows(struct arrival *arrival, struct error *err)
{
    for (;;) {
        AUTO_ROWS struct rows rows =
            store_read(arrival->manager->store,
                       SQL("SELECT key, id FROM sessions WHERE move = ? AND NOT deleted",
                           SQL_TEXT(arrival->id.text)));

        if (!rows_next(&rows))
            return rows_check(&rows, err);

        struct record record = {.key = rows_int(&rows, 0), .id = uuid_of(rows_text(&rows, 1))};
        rows_close(&rows);
        if (!archive_delete_stopped(arrival->manager->archive, &record, "its move was called off",
                                    err))
            return false;
    }
}

static bool tidy(void *context, struct error *err)
{
    struct arrival *arrival = context;
    const struct state_dir *state = arrival->manager->state;

    packer_close(&arrival->packer);
    if (arrival->stage == TAKEN &&
        (!move_log_sync(state, err) || !move_sync_named(arrival->moves, arrival->owner, err)))
        return false;
    if (!tree_remove(AT_FDCWD, arrival->folder, err))
        return false;
    if (arrival->stage != TAKEN)
        layers_sweep(state);
    return true;
}

enum move_progress arrival_end(struct arrival *arrival, struct error *err)
{
    if (arrival->chore.is_running)
        return MOVE_WORKING;
    if (!arrival->is_settled &&
        !(arrival->stage == TAKEN ? place_named(arrival, err) : discard_rows(arrival, err)))
        return MOVE_FAILED;
    arrival->is_settled = true;
    tarball_rows_free(TAKE(arrival->rows));
    return chore_run(arrival->moves, &arrival->chore, tidy, arrival, err);
}
