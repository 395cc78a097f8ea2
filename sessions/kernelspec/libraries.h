#pragma once

#include "protocol/jupyter/kernelspec.h"

/* Adds "NAME VERSION" for each well-known library in the installation of a Python kernel of this
 * host. It reads directories, and runs no program. */
void libraries_list(const struct kernelspec *spec, struct string_list *libraries);
