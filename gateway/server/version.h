#pragma once

#define CELLBLOCK_VERSION "0.1.0"
