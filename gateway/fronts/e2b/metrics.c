#include "gateway/fronts/e2b/metrics.h"

#include <math.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"

struct sample {
    int64_t at_us;
    double cpu_s;
    double cpu_percent; /* of its limit, since the sample before */
    int64_t memory_bytes, disk_bytes;
    int64_t cpus, memory_mb, disk_mb;
};

static double member(const json_t *usage, const char *key)
{
    return json_number_value(json_object_get(usage, key));
}

static struct sample measure(const struct metrics *metrics, const struct session *session)
{
    AUTO_JSON json_t *usage = session_usage(session);
    const struct limits *limits = session_limits(session);
    struct sample sample = {.at_us = clock_wall_us(),
                            .cpu_s = member(usage, "cpu_s"),
                            .memory_bytes = (int64_t)(member(usage, "memory_mb") * MIB),
                            .disk_bytes = (int64_t)(member(usage, "disk_mb") * MIB),
                            .cpus = (int64_t)ceil(limits->cpus),
                            .memory_mb = limits->memory_mb,
                            .disk_mb = limits->disk_mb};
    double offered_s = (double)(sample.at_us - metrics->measured_us) / 1e6 * limits->cpus;

    if (offered_s > 0)
        sample.cpu_percent = fmin(fmax(100 * (sample.cpu_s - metrics->cpu_s) / offered_s, 0), 100);
    return sample;
}

void metrics_begin(struct metrics *metrics, const struct session *session)
{
    struct sample sample = measure(metrics, session);

    metrics->measured_us = sample.at_us;
    metrics->cpu_s = sample.cpu_s;
}

void metrics_sample(struct metrics *metrics, const struct session *session)
{
    struct sample sample = measure(metrics, session);

    if (metrics->count == METRICS_MAX_SAMPLES)
        memmove(metrics->samples, metrics->samples + 1, --metrics->count * sizeof(sample));
    metrics->samples = alloc_resize(metrics->samples, metrics->count + 1, sizeof(sample));
    metrics->samples[metrics->count++] = sample;
    metrics->measured_us = sample.at_us;
    metrics->cpu_s = sample.cpu_s;
}

void metrics_clear(struct metrics *metrics)
{
    free(metrics->samples);
    *metrics = (struct metrics){0};
}

static void add_if_between(json_t *list, struct sample sample, int64_t start_s, int64_t end_s)
{
    json_int_t at_s = sample.at_us / 1000000;

    if (at_s < start_s || at_s > end_s)
        return;
    json_array_append_new(
        list,
        json_pack("{ss sI sI sf sI sI si sI sI}", "timestamp", clock_format(sample.at_us).text,
                  "timestampUnix", at_s, "cpuCount", (json_int_t)sample.cpus, "cpuUsedPct",
                  round(sample.cpu_percent * 4) / 4, "memUsed", (json_int_t)sample.memory_bytes,
                  "memTotal", (json_int_t)sample.memory_mb * (json_int_t)MIB, "memCache", 0,
                  "diskUsed", (json_int_t)sample.disk_bytes, "diskTotal",
                  (json_int_t)sample.disk_mb * (json_int_t)MIB));
}

json_t *metrics_to_json(const struct metrics *metrics, const struct session *session,
                        int64_t start_s, int64_t end_s)
{
    json_t *list = json_array();

    for (size_t i = 0; i < metrics->count; i++)
        add_if_between(list, metrics->samples[i], start_s, end_s);
    if (session)
        add_if_between(list, measure(metrics, session), start_s, end_s);
    return list;
}
