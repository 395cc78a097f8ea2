#!/bin/sh
# Runs an R kernel's command with profile.R as the user's profile, which then reads the real one.
export CELLBLOCK_R_PROFILE="${R_PROFILE_USER-}" R_PROFILE_USER="${0%/*}/profile.R"
exec "$@"
