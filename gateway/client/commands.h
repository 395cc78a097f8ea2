#pragma once

/* Each takes the path of cellblock itself and the arguments from its own name on, and returns the
 * exit status. */

int client_run(const char *program, int argc, char **argv);
int client_exec(const char *program, int argc, char **argv);
int client_shell(const char *program, int argc, char **argv);
int client_cp(const char *program, int argc, char **argv);
int client_preview(const char *program, int argc, char **argv);
int client_ps(const char *program, int argc, char **argv);
int client_stop(const char *program, int argc, char **argv);
int client_rm(const char *program, int argc, char **argv);
int client_diff(const char *program, int argc, char **argv);
int client_apply(const char *program, int argc, char **argv);
int client_token(const char *program, int argc, char **argv);
int client_nodes(const char *program, int argc, char **argv);
int client_drain(const char *program, int argc, char **argv);
