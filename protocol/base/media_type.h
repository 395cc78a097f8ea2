#pragma once

/* Going by a file's extension; application/octet-stream for one that is not known. */
const char *media_type_of(const char *file_name);

/* The same, but NULL for one that is not known. */
const char *media_type_find(const char *file_name);
