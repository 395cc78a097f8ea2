#pragma once

/* A session's files, as the gateway reaches them from outside the sandbox. */

#include "sessions/workspace/baseline.h"       /* what a copy need not read again */
#include "sessions/workspace/changes.h"        /* the files that a cell wrote */
#include "sessions/workspace/copy_tree.h"      /* for forks and checkpoints */
#include "sessions/workspace/dir_watch.h"      /* each event in a directory */
#include "sessions/workspace/disk_walk.h"      /* the space that a tree takes */
#include "sessions/workspace/download.h"       /* reading a file */
#include "sessions/workspace/edit.h"           /* replacing a piece of a file */
#include "sessions/workspace/file_work.h"      /* several actions in one request */
#include "sessions/workspace/files.h"          /* listing, moving and deleting */
#include "sessions/workspace/hold.h"           /* keeping others out during a rollback */
#include "sessions/workspace/kept_files.h"     /* a checkpoint's */
#include "sessions/workspace/named.h"          /* those that outlive sessions */
#include "sessions/workspace/overlays.h"       /* trees that lie on a frozen copy */
#include "sessions/workspace/project/apply.h"  /* for recovery */
#include "sessions/workspace/project/backup.h" /* of a folder that code writes to */
#include "sessions/workspace/project/patch.h"  /* as git takes it */
#include "sessions/workspace/project/review.h" /* listing, showing and applying a view's changes */
#include "sessions/workspace/session_files.h"  /* copying all that a session has */
#include "sessions/workspace/upload.h"         /* writing a file */
#include "sessions/workspace/views.h"          /* for `cow` mounts */
#include "sessions/workspace/workspace.h"      /* opening one */
