#pragma once

#include "gateway/fronts/mcp/arguments.h"

struct argument {
    const char *name;
    const char *type; /* JSON Schema's word; an array holds strings */
    enum {
        OPTIONAL,
        REQUIRED
    } need;
    const char *description; /* NULL if its name says enough. A default stands in parentheses */
};

/* What a client may assume when it decides whether to ask its user first. */
enum tool_effect {
    TOOL_READS,
    TOOL_ADDS,
    TOOL_CHANGES,
    TOOL_RUNS_CODE, /* which may reach whatever the profile allows */
};

struct tool {
    const char *name;
    const char *description;
    enum tool_effect effect;
    const struct argument *arguments; /* ends with a zeroed entry; each also takes "session" */

    /* Sends the exchange's answer, now or later, and returns true; or returns false, to have `err`
     * sent as the tool's failure. No unknown argument gets here, and no required one is missing. */
    bool (*run)(const struct mcp_call *call, struct error *err);
};

extern const struct tool tool_run_code, tool_run_command, tool_get_result, tool_interrupt;
extern const struct tool tool_read_file, tool_write_file, tool_list_files;
extern const struct tool tool_edit_file, tool_search_files, tool_share;
extern const struct tool tool_read_cells, tool_edit_cell;
extern const struct tool tool_list_variables, tool_restart, tool_new_session, tool_close_session;
extern const struct tool tool_set_limits;
extern const struct tool tool_fork, tool_checkpoint, tool_roll_back;
extern const struct tool tool_show_changes, tool_apply_changes;

/* The second is not, unless it is allowed and a profile has a `cow` mount. */
bool tool_is_of_use(const struct tool *tool, const struct mcp_options *options);

bool tools_list(const struct mcp_call *call, struct rpc_fault *fault);
bool tools_call(const struct mcp_call *call, struct rpc_fault *fault);
