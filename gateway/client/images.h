#pragma once

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* Saves the images among an execution's outputs as new files, and replaces none. */

/* Opens the folder, and makes it if need be. Do this before code runs that could redirect it. */
int images_open_folder(const char *path, struct error *err);

bool images_are_in(struct bytes output);

/* `outputs` is nbformat's list, as raw JSON. Adds the name of each file to `names`. */
bool images_save(int folder_fd, struct bytes outputs, struct string_list *names, struct error *err);
