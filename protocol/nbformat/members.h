#pragma once

#include "protocol/base/members.h"
