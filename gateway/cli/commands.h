#pragma once

/* Each takes the arguments from its own name on, and returns the exit status. */

int command_serve(int argc, char **argv);
int command_lab(int argc, char **argv);
int command_kernel(int argc, char **argv);
int command_mcp(int argc, char **argv);
int command_keeper(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_install_kernelspec(int argc, char **argv);

/* Hands run, exec, ps or stop over to cellblock-client. */
int command_client(int argc, char **argv);

/* The gateway that the client starts when it has no URL. */
int command_private_gateway(int argc, char **argv);
