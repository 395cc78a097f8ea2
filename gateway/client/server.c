#include "gateway/client/server.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gateway/cli/private_gateway.h"
#include "gateway/server/config.h"
#include "gateway/server/token.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/packet.h"

static const char *setting(const char *variable)
{
    const char *value = getenv(variable);

    return value && value[0] ? value : NULL;
}

const char *server_url(const struct server_options *options)
{
    return options->url ? options->url : setting("CELLBLOCK_URL");
}

/* The local gateway's token runs code on this machine, so it is never offered to another. */
static bool find_token(const struct server_options *options, bool is_local, struct token *token,
                       struct error *err)
{
    AUTO_FREE char *state_dir = config_default_state_dir();
    AUTO_FREE char *usual = alloc_format("%s/token", state_dir);

    if (options->token_file)
        token->file = alloc_string(options->token_file);
    else if (setting("CELLBLOCK_TOKEN"))
        token->text = alloc_string(setting("CELLBLOCK_TOKEN"));
    else if (is_local && access(usual, F_OK) == 0)
        token->file = TAKE(usual);
    else
        return true;
    return token_complete(token, err);
}

bool server_choose(struct server *server, const struct server_options *options, struct error *err)
{
    const char *url = server_url(options);
    CLEANUP(token_clear) struct token token = {0};

    if (!address_parse(url ? url : SERVER_DEFAULT_URL, &server->address, err) ||
        !find_token(options, server->address.is_local, &token, err))
        return false;
    server->api = api_new(&server->address, token.text, options->ca_file);
    return true;
}

/* In a session of its own, what is aimed at the command's process group misses it. It then learns
 * of the command's end from the lifeline, and is there to clear up. */
static bool spawn(const struct string_list *argv, int lifeline_fd, pid_t *pid, struct error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, lifeline_fd, PRIVATE_GATEWAY_FD);
    posix_spawn_file_actions_addclosefrom_np(&actions, PRIVATE_GATEWAY_FD + 1);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    int failure = posix_spawn(pid, argv->items[0], &actions, &attributes, argv->items, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = failure;
    return !failure || error_errno(err, "run %s", argv->items[0]);
}

static bool await_news(struct server *server, struct error *err)
{
    CLEANUP(rights_close) struct rights rights = {0};
    AUTO_JSON json_t *news = packet_receive(server->lifeline_fd, &rights, err);
    const char *problem = json_string_value(json_object_get(news, "error"));

    if (problem)
        return error_set(err, ERROR_FAILED, "%s", problem);
    if (rights.count != 1)
        return error_set(err, ERROR_FAILED, "the private gateway ended before it was ready");
    server->directory_fd = fd_take(&rights.fds[0]);

    AUTO_FREE char *url =
        alloc_format("unix:/proc/self/fd/%d/" PRIVATE_GATEWAY_SOCKET, server->directory_fd);
    if (!address_parse(url, &server->address, err))
        return false;
    alloc_replace(&server->address.name, "the private gateway");
    server->api =
        api_new(&server->address, json_string_value(json_object_get(news, "token")), NULL);
    return true;
}

bool server_start(struct server *server, const struct string_list *argv, struct error *err)
{
    int ends[2];
    pid_t pid;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "create a socket pair");

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    if (!spawn(argv, theirs, &pid, err))
        return false;
    fd_close(&theirs);
    *server = (struct server){.pid = pid, .lifeline_fd = fd_take(&ours), .directory_fd = -1};
    return await_news(server, err);
}

void server_close(struct server *server)
{
    api_free(server->api);
    address_clear(&server->address);
    if (server->pid > 0) {
        fd_close(&server->directory_fd);
        fd_close(&server->lifeline_fd);
        TEMP_FAILURE_RETRY(waitpid(server->pid, NULL, 0));
    }
    *server = (struct server){0};
}
