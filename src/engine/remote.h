// Devices on other machines, behind llama.cpp's RPC servers. For engine/ only.
#pragma once

#include "base/error.h"

// Adds the devices of each HOST:PORT in `servers`, which may be NULL. The engine counts them as GPUs.
bool remote_add_devices(const char *servers, struct error *error);
