#include "gateway/cluster/shipment.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gateway/cluster/intake.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/watch.h"

#define PIECE_BYTES (64 * KIB)
#define MAX_ANSWER_BYTES (4 * KIB)

struct shipment {
    struct packer *packer;
    struct hop *hop;
    struct watch *readable; /* NULL after the stream's end */
    struct tarball_digest digest;
    bool is_packed;
    struct buffer answer;
};

static void on_readable(void *context)
{
    struct shipment *shipment = context;
    char piece[PIECE_BYTES];
    char size[24];

    if (!hop_is_writable(shipment->hop)) {
        watch_pause(shipment->readable);
        return;
    }

    ssize_t len = read(shipment->packer->stream, piece, sizeof(piece));
    if (len < 0 && errno == EAGAIN)
        return;

    struct bytes bytes = {piece, len > 0 ? (size_t)len : 0};
    snprintf(size, sizeof(size), "%zx\r\n", bytes.len);
    tarball_digest_add(&shipment->digest, bytes);
    hop_write(shipment->hop, bytes_of(size));
    hop_write(shipment->hop, bytes);
    hop_write(shipment->hop, BYTES("\r\n"));
    hop_flush(shipment->hop, len <= 0);
    if (len <= 0)
        watch_free(TAKE(shipment->readable));
}

static void on_change(void *context)
{
    struct shipment *shipment = context;

    if (shipment->readable && hop_is_writable(shipment->hop))
        watch_resume(shipment->readable);
}

struct shipment *shipment_start(struct asker *asker, struct peer *peer, const char *move_id,
                                struct packer *packer)
{
    struct shipment *shipment = alloc_zeroed(sizeof(*shipment));
    AUTO_FREE char *query = alloc_format("?move=%s", move_id);
    AUTO_FREE char *head = question_write_upload(asker, INTAKE_PATH, query);

    shipment->packer = packer;
    shipment->hop = hop_new(peer, "POST", on_change, shipment);
    shipment->readable = watch_readable(asker->peering.loop, packer->stream, on_readable, shipment);
    hop_write(shipment->hop, bytes_of(head));
    hop_flush(shipment->hop, false);
    return shipment;
}

static enum move_progress read_answer(struct shipment *shipment, struct error *err)
{
    enum http_parse_step step = hop_reply(shipment->hop)->step;

    for (int i = 0; i < 2 && step != HTTP_PARSE_END; i++)
        step = hop_read(shipment->hop, &shipment->answer);
    if (step == HTTP_PARSE_FAILED) {
        error_set(err, ERROR_UNAVAILABLE, "%s", hop_failure(shipment->hop));
        return MOVE_FAILED;
    }
    if (step != HTTP_PARSE_END && shipment->answer.len < MAX_ANSWER_BYTES)
        return MOVE_WORKING;
    if (hop_reply(shipment->hop)->status == 204)
        return MOVE_READY;

    AUTO_JSON json_t *problem = json_parse_object(buffer_bytes(&shipment->answer), err);
    error_set(err, ERROR_FAILED, "%s",
              json_string_value(json_object_get(problem, "message")) ?: "it refused the tarball");
    return MOVE_FAILED;
}

/* A packer that fails may leave an archive that looks whole. */
enum move_progress shipment_poll(struct shipment *shipment, struct tarball_digest *digest,
                                 struct error *err)
{
    enum move_progress packing =
        shipment->is_packed ? MOVE_READY : packer_poll(shipment->packer, err);
    enum move_progress progress = packing == MOVE_FAILED ? packing : read_answer(shipment, err);

    shipment->is_packed = packing == MOVE_READY;
    if (progress != MOVE_READY)
        return progress;
    if (!shipment->is_packed)
        return MOVE_WORKING;
    tarball_digest_end(&shipment->digest);
    *digest = shipment->digest;
    return MOVE_READY;
}

void shipment_free(struct shipment *shipment)
{
    if (!shipment)
        return;
    watch_free(shipment->readable);
    hop_free(shipment->hop);
    tarball_digest_end(&shipment->digest);
    buffer_clear(&shipment->answer);
    free(shipment);
}
