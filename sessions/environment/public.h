#pragma once

/* What a session needs beyond its profile's own files, made before it starts and kept in a cache.
 */

#include "sessions/environment/environments.h" /* asking for one */
