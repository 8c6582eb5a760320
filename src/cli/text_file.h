// Small text files as people save them.
#pragma once

#include "base/arena.h"
#include "base/error.h"

// The contents in `arena`, without a byte-order mark and with LF for CRLF. Fails unless they are UTF-8 text.
const char *text_file_read(const char *path, struct arena *arena, struct error *error);
