#!/bin/bash
# Runs in a jail's home, and prints what has changed in that repository: edits, new files and, if
# clone.sh made it, commits. The index stays as it is.
#
# Argument: a path to keep to, or "".
set -eu
if [ ! -e .git ]; then
    echo "There is nothing to compare with: the session has no private copy of a folder, and" \
        "/home/user is not a git repository."
    exit 1
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
index=$(git rev-parse --git-path index)
if [ -e "$index" ]; then cp -p "$index" "$scratch/index"; fi
export GIT_INDEX_FILE=$scratch/index GIT_LITERAL_PATHSPECS=1

start=$(git config cellblock.start || git rev-parse --quiet --verify HEAD ||
    git hash-object -t tree /dev/null)
git ls-files -z --others --exclude-standard --exclude={/.cache,/.local,/.npm,__pycache__} |
    xargs -0r git add --intent-to-add --no-warn-embedded-repo --ignore-errors -- || :

path=${1#[~]/}
case $path in "" | [~]) path=. ;; esac
if git diff --no-color --no-ext-diff --exit-code "$start" -- "$path"; then
    echo "[No changes]"
elif [ $? != 1 ]; then
    exit 1
fi
