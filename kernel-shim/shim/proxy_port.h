#pragma once

#include "protocol/base/error.h"

/* Listens where the jail expects its proxy. Call it before anything runs in the jail, and keep the
 * socket: the shim never accepts from it, but hands it to each gateway that connects. */
int proxy_port_open(struct error *err);
