#include "gateway/server/metrics.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "gateway/server/version.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "sessions/session/public.h"

/* The lines of one metric. */
struct family {
    struct buffer *out;
    const char *name;
};

static struct family begin(struct buffer *out, const char *name, const char *help)
{
    bool is_counter = bytes_ends_with(bytes_of(name), "_total");

    buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                  is_counter ? "counter" : "gauge");
    return (struct family){out, name};
}

static void add(struct family family, const char *label, const char *word, uint64_t value)
{
    buffer_format(family.out, "%s{%s=\"%s\"} %" PRIu64 "\n", family.name, label, word, value);
}

static void write_one(struct buffer *out, const char *name, const char *help, double value)
{
    begin(out, name, help);
    buffer_format(out, "%s %.15g\n", name, value);
}

static void write_histogram(struct buffer *out, const char *name, const char *help,
                            const struct histogram *histogram)
{
    buffer_format(out, "# HELP %s %s\n# TYPE %s histogram\n", name, help, name);
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++) {
        buffer_format(out, "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, histogram_bounds_s[i],
                      histogram->within[i]);
    }
    buffer_format(out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, histogram->count);
    buffer_format(out, "%s_sum %.6f\n", name, histogram->sum_s);
    buffer_format(out, "%s_count %" PRIu64 "\n", name, histogram->count);
}

static void write_sessions(const struct manager *manager, struct buffer *out)
{
    size_t count = manager_session_count(manager);
    double used_mb = 0;
    double granted_mb = 0;

    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        AUTO_JSON json_t *usage = session_usage(session);

        used_mb += json_number_value(json_object_get(usage, "memory_mb"));
        granted_mb += (double)session_limits(session)->memory_mb;
    }
    write_one(out, "cellblock_sessions", "Sessions that are running.", (double)count);
    write_one(out, "cellblock_sessions_memory_bytes", "Their memory, as last measured.",
              used_mb * MIB);
    write_one(out, "cellblock_sessions_memory_limit_bytes", "The sum of their memory limits.",
              granted_mb * MIB);
}

static uint64_t count_kernels(const struct manager *manager, const char *state)
{
    uint64_t count = 0;

    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        const struct kernel *kernel;

        for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++)
            count += strcmp(kernel_state(kernel), state) == 0;
    }
    return count;
}

static void write_kernels(const struct manager *manager, struct buffer *out)
{
    static const char *const states[] = {"starting", "idle", "busy", "restarting", "dead"};
    struct family kernels = begin(out, "cellblock_kernels", "Kernels of running sessions.");

    for (size_t i = 0; i < ARRAY_LEN(states); i++)
        add(kernels, "state", states[i], count_kernels(manager, states[i]));
}

static void write_totals(const struct meters *meters, struct buffer *out)
{
    write_one(out, "cellblock_sessions_started_total", "Sessions started, or run again.",
              (double)meters->sessions_started);

    struct family deaths = begin(out, "cellblock_kernel_deaths_total",
                                 "Kernels that ended unasked, or never started.");
    for (size_t i = 0; i < DEATH_REASONS; i++)
        add(deaths, "reason", death_reasons[i], meters->deaths[i]);

    struct family executions = begin(out, "cellblock_executions_total", "Finished executions.");
    for (enum execution_status status = EXECUTION_OK; status <= EXECUTION_DIED; status++)
        add(executions, "status", execution_status_name(status), meters->executions[status]);
    write_histogram(out, "cellblock_execution_duration_seconds", "How long cells ran.",
                    &meters->execution_time);
}

static void write_http(const struct http_server *server, struct buffer *out)
{
    struct family answers = begin(out, "cellblock_http_responses_total", "HTTP responses.");

    for (int hundreds = 1; hundreds <= HTTP_STATUS_CLASSES; hundreds++) {
        add(answers, "class", (char[]){(char)('0' + hundreds), 'x', 'x', '\0'},
            http_server_answer_count(server, hundreds));
    }
    write_one(out, "cellblock_http_connections", "Open connections, WebSockets included.",
              (double)http_server_connection_count(server));
}

static void write_condition(const struct operations *operations, struct buffer *out)
{
    const struct manager *manager = operations->runtime->manager;
    const struct reloader *reloader = &operations->reloader;
    struct statvfs disk;

    add(begin(out, "cellblock_build_info", "Always 1."), "version", CELLBLOCK_VERSION, 1);
    write_one(out, "cellblock_ready", "1 if /readyz would answer 200.",
              manager_is_ready(manager, &(struct error){0}));
    write_one(out, "cellblock_draining", "1 while draining.", manager_is_draining(manager));
    write_one(out, "cellblock_config_stale", "1 if the latest reload was refused.",
              reloader->last_failed);

    struct family reloads = begin(out, "cellblock_config_reloads_total", "Reloads on SIGHUP.");
    add(reloads, "result", "ok", reloader->successes);
    add(reloads, "result", "refused", reloader->failures);
    if (fstatvfs(manager_state_dir(manager)->run_fd, &disk) == 0) {
        write_one(out, "cellblock_state_free_bytes", "Free space for the state directory.",
                  (double)disk.f_bavail * (double)disk.f_frsize);
    }
}

static void write_descriptors(struct buffer *out)
{
    DIR *directory = opendir("/proc/self/fd");
    struct rlimit limit;
    double count = -1; /* for the directory's own */

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        write_one(out, "process_max_fds", "The limit on descriptors.", (double)limit.rlim_cur);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    write_one(out, "process_open_fds", "Open descriptors.", count);
}

/* Under the names that Prometheus's own libraries use. */
static void write_process(const struct operations *operations, struct buffer *out)
{
    AUTO_BUFFER struct buffer sizes = {0};
    const char *resident_pages = file_read("/proc/self/statm", KIB, &sizes, &(struct error){0})
                                     ? strchr(buffer_bytes(&sizes).data, ' ')
                                     : NULL;

    write_one(out, "process_start_time_seconds", "When the gateway started.",
              (double)operations->started_us / 1e6);
    write_one(out, "process_cpu_seconds_total", "The gateway's own CPU time.",
              (double)clock() / CLOCKS_PER_SEC);
    if (resident_pages) {
        write_one(out, "process_resident_memory_bytes", "The gateway's own memory.",
                  strtod(resident_pages, NULL) * getpagesize());
    }
    write_descriptors(out);
}

void metrics_write(const struct operations *operations, struct buffer *out)
{
    const struct manager *manager = operations->runtime->manager;

    write_condition(operations, out);
    write_sessions(manager, out);
    write_kernels(manager, out);
    write_totals(manager_meters(manager), out);
    write_http(operations->reloader.server, out);
    write_process(operations, out);
}
