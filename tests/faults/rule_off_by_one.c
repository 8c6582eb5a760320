// The classic fault: it accepts a state whose last token is the first to differ.
#include "cache/rule.h"

bool state_usable(int consumed, int common, int request_count, bool has_logits) {
    return consumed <= common + 1 && (consumed < request_count || (consumed == request_count && has_logits));
}
