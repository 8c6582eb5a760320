#include "cache/rule.h"

bool state_usable(int consumed, int common, int request_count, bool has_logits) {
    return consumed <= common && (consumed < request_count || has_logits);
}
