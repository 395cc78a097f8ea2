#pragma once

/* Each takes the arguments from its own name on, and returns the exit status. */

int command_serve(int argc, char **argv);
int command_kernel(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_install_kernelspec(int argc, char **argv);
