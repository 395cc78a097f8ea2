#pragma once

/* The name by which programs ask for the shared library at `path`, as ldconfig would link it: its
 * SONAME, or else "". NULL if it is no library that this program could load. The caller frees it.
 */
char *soname_read(const char *path);
