#include "engine/metadata.h"

#include <llama.h>
#include <stdio.h>
#include <string.h>

static int spell(const struct llama_model_kv_override *entry, char *value, size_t size) {
    switch (entry->tag) {
    case LLAMA_KV_OVERRIDE_TYPE_INT:
        return snprintf(value, size, "%lld", (long long)entry->val_i64);
    case LLAMA_KV_OVERRIDE_TYPE_FLOAT:
        return snprintf(value, size, "%g", entry->val_f64);
    case LLAMA_KV_OVERRIDE_TYPE_BOOL:
        return snprintf(value, size, "%s", entry->val_bool ? "true" : "false");
    default:
        return snprintf(value, size, "%s", entry->val_str);
    }
}

bool metadata_text(struct metadata metadata, const char *key, char *value, size_t size) {
    const struct llama_model_kv_override *entry = metadata.overrides;
    while (entry && entry->key[0] && strcmp(entry->key, key) != 0)
        entry++;
    int length =
        entry && entry->key[0] ? spell(entry, value, size) : llama_model_meta_val_str(metadata.model, key, value, size);
    return length >= 0 && (size_t)length < size;
}
