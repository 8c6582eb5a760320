// Plugs the CPU kernels of src/kernels into the engine's graphs, through the evaluation callback of one context.
// A node is taken over only if its types, sources and parameters are all understood; the engine keeps the rest.
#pragma once

#include <stdbool.h>

struct kernel_hook;
struct llama_context_params;

// Checks the kernels against the engine's own results on small graphs, then sets the callback in `params`.
// Returns NULL, with `params` untouched, if no kernel can be used. Call it after the backends are loaded, and only
// when no GPU is in use. The caller frees the hook, after the context.
struct kernel_hook *kernel_hook_new(struct llama_context_params *params);
void kernel_hook_free(struct kernel_hook *hook);

// After a decode: whether every attention node so far ran on our kernel. False for NULL.
bool kernel_hook_attends(const struct kernel_hook *hook);

// The instruction set and the kernels in use, such as "AVX2: attention, products". The hook owns the text.
const char *kernel_hook_describe(const struct kernel_hook *hook);

// Ask before the model loads, in a run without a GPU. True means that our products cover the types of this file, so
// the engine must not rearrange its weights (`use_extra_bufts`).
bool kernel_hook_wants_plain_weights(const char *model_path);
