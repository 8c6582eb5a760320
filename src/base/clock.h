#pragma once

// Seconds on a monotonic clock. It has a file to itself so that the simulation can link its own.
double clock_now(void);
