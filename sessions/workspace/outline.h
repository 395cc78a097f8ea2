#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What the names and times in a tree add up to. No file is read. */
struct outline {
    uint64_t state; /* differs once anything in the tree has changed, if it `is_settled` */
    uint64_t files; /* is the same for a copy: their paths, modes, sizes and times of writing */
    int64_t bytes;  /* about as copy_tree counts */
    bool has_long_paths;
    bool is_whole;   /* there was nothing that could not be looked at */
    bool is_settled; /* nothing changed so lately that another change could get the same time */
};

/* It blocks, and follows no link. */
struct outline outline_of(const char *path);
