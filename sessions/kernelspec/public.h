#pragma once

/* Finds the installed kernels, and works out how to start one in a sandbox. */

#include "sessions/kernelspec/catalog.h"   /* by name or language */
#include "sessions/kernelspec/image.h"     /* paths within a root */
#include "sessions/kernelspec/launch.h"    /* its command, variables and mounts */
#include "sessions/kernelspec/libraries.h" /* the best known of its own */
#include "sessions/kernelspec/prefix.h"    /* what it takes to run a program */
