// The places where a state can be kept, nearest first.
#pragma once

enum tier { TIER_RAM, TIER_DISK, TIER_SHARED, TIER_COUNT };
