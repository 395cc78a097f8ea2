#include "gateway/server/checkup/gpus.h"

#include <stdio.h>

#include "gateway/server/checkup/report.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "protocol/base/shell_word.h"

/* Each finding is a line of "KEY=on DETAIL" or "KEY=off DETAIL". nvidia-smi works in sandboxes in
 * which CUDA does not, so it is only the second choice. */
static const char script[] =
    "closed=\n"
    "for node; do [ ! -e \"$node\" ] || (exec 3<>\"$node\") 2>/dev/null || "
    "closed=\"$closed $node\"; done\n"
    "if [ -z \"$closed\" ]; then echo 'nodes=on each opens in the jail'\n"
    "else echo \"nodes=off a session cannot open$closed\"; fi >&2\n"
    "if command -v python3 >/dev/null; then python3 -c '\n"
    "import ctypes\n"
    "try:\n"
    "    cuda, count = ctypes.CDLL(\"libcuda.so.1\"), ctypes.c_int()\n"
    "    code = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))\n"
    "    if code or not count.value: print(\"cuda=off cuInit finds no GPU: error\", code)\n"
    "    else: print(\"cuda=on cuInit finds\", count.value, \"in the jail\")\n"
    "except OSError as error: print(\"cuda=off\", error)'\n"
    "elif nvidia-smi -L >/dev/null 2>&1; then\n"
    "echo 'cuda=on nvidia-smi works; the jail has no python3 with which to call cuInit'\n"
    "else echo 'cuda=off the jail has no python3 for cuInit, and nvidia-smi fails'; fi >&2\n";

/* A graphics card's nodes are closed to most users, and CUDA does without them. */
static void list_nodes(json_t *gpus, struct buffer *out)
{
    const char *path;
    json_t *host;

    json_object_foreach (json_object_get(gpus, "mounts"), path, host) {
        AUTO_FREE char *quoted = shell_word(path);

        if (path_beneath("/dev", path) && !path_beneath("/dev/dri", path) &&
            !path_beneath("/dev/nvidia-caps", path))
            buffer_format(out, " %s", quoted);
    }
}

char *gpus_script(const struct gpu_policy *policy)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *node;
    json_t *device;

    if (policy->count == 0)
        return alloc_string("");
    buffer_add(&text, "set --");
    list_nodes(policy->common, &text);
    json_object_foreach (policy->devices, node, device)
        list_nodes(device, &text);
    buffer_format(&text, "\n%s", script);
    return buffer_take(&text);
}

static bool report_line(json_t *report, const char *output, const char *key, const char *name)
{
    const char *line = strstr(output, key);
    const char *detail = line ? strchrnul(line, ' ') : " the probe did not say";
    struct finding finding = {.name = name};

    detail += *detail == ' ';
    finding.is_on = line && bytes_starts_with(bytes_of(line + strlen(key)), "on ");
    snprintf(finding.detail, sizeof(finding.detail), "%.*s", (int)strcspn(detail, "\n"), detail);
    report_add(report, &finding, true);
    return finding.is_on;
}

void gpus_report(json_t *report, const struct gpu_policy *policy, const struct jail_plan *jail,
                 const char *output)
{
    if (policy->count == 0)
        return;

    AUTO_FREE char *names = json_to_text(json_object_get(jail->gpus, "names"));
    struct finding granted = {.name = "GPUs", .is_on = true};

    snprintf(granted.detail, sizeof(granted.detail), "%zu of %zu for each session, %s; tried %s",
             policy->count, json_object_size(policy->devices),
             policy->is_shared ? "shared" : "its own", names);
    report_add(report, &granted, true);

    bool can_open = report_line(report, output, "nodes=", "GPU nodes");
    bool has_cuda = report_line(report, output, "cuda=", "CUDA");
    if (!can_open)
        report_advise(report, "A session is in none of root's groups. Give those nodes the mode "
                              "0666, which is the\ndriver's default (NVreg_DeviceFileMode).");
    else if (!has_cuda)
        report_advise(report,
                      "Check that CUDA works outside a jail, and that nvidia-uvm is loaded. "
                      "Then write the CDI\nfile again with `nvidia-ctk cdi generate`.");
}
