#include "simulation/replay_trace.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static int add_block(struct trace *trace, int parent, int64_t id) {
    trace->blocks = alloc_grow(trace->blocks, &trace->block_capacity, trace->block_count + 1, sizeof *trace->blocks);
    int block = (int)trace->block_count++;
    trace->blocks[block] = (struct trace_block){.parent = parent, .id = id};
    if (block > 0) {
        trace->blocks[block].depth = trace->blocks[parent].depth + 1;
        trace->blocks[block].sibling = trace->blocks[parent].child;
        trace->blocks[parent].child = block;
    }
    return block;
}

// Blocks before `session` belong to other sessions, where the same ids mean other text.
static int add_prompt(struct trace *trace, const json_t *ids, int session) {
    int block = 0;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        int64_t id = json_integer_value(json_array_get(ids, i));
        int child = trace->blocks[block].child;
        while (child >= session && trace->blocks[child].id != id)
            child = trace->blocks[child].sibling;
        block = child >= session ? child : add_block(trace, block, id);
    }
    return block;
}

static int ancestor(const struct trace *trace, int block, int depth) {
    while (trace->blocks[block].depth > depth)
        block = trace->blocks[block].parent;
    return block;
}

// `next` is the prompt of the next request, or 0.
static int add_reply(struct trace *trace, int prompt, int blocks, int next) {
    int depth = trace->blocks[prompt].depth;
    if (trace->blocks[next].depth > depth + blocks && ancestor(trace, next, depth) == prompt)
        return ancestor(trace, next, depth + blocks);
    while (blocks-- > 0)
        prompt = add_block(trace, prompt, 0);
    return prompt;
}

static int number(const json_t *object, const char *key) {
    return (int)MAX(0, MIN(json_integer_value(json_object_get(object, key)), INT32_MAX / 4));
}

static bool has_user_text(const json_t *request) {
    const json_t *types = json_object_get(request, "input_types");
    for (size_t i = 0; i < json_array_size(types); i++) {
        const char *type = json_string_value(json_array_get(types, i));
        if (type && strcmp(type, "text") == 0)
            return true;
    }
    return false;
}

// A sub-agent is a list of requests inside its session's list, with times of its own.
static void add_agent(struct trace *trace, const json_t *agent, double start, int session, int context) {
    const json_t *requests = json_object_get(agent, "requests");
    int next = 0;
    for (size_t i = json_array_size(requests); i-- > 0;) {
        const json_t *request = json_array_get(requests, i);
        const json_t *ids = json_object_get(request, "hash_ids");
        double time = start + json_number_value(json_object_get(request, "t"));
        int reply_blocks = number(request, "out") / TRACE_BLOCK;
        if (json_array_size(ids) == 0) {
            add_agent(trace, request, time, session, context);
        } else if (json_array_size(ids) + (size_t)reply_blocks >= (size_t)context / TRACE_BLOCK) {
            trace->too_long++;
        } else {
            int prompt = add_prompt(trace, ids, session);
            trace->requests = alloc_grow(trace->requests, &trace->request_capacity, trace->request_count + 1,
                                         sizeof *trace->requests);
            trace->requests[trace->request_count++] = (struct trace_request){
                .time = time,
                .prompt = prompt,
                .reply = add_reply(trace, prompt, reply_blocks, next),
                .tool_tokens = number(agent, "tool_tokens"),
                .system_tokens = number(agent, "system_tokens"),
                .from_user = has_user_text(request),
            };
            next = prompt;
        }
    }
}

bool trace_add_session(struct trace *trace, const char *path, double start, int context, struct error *error) {
    json_error_t problem;
    json_t *session = json_load_file(path, 0, &problem);
    if (!session)
        return fail(error, ERROR_INVALID, "%s: %s", path, problem.text);
    if (trace->block_count == 0)
        add_block(trace, 0, 0);
    bool known = number(session, "block_size") == TRACE_BLOCK;
    if (known)
        add_agent(trace, session, start, (int)trace->block_count, context);
    json_decref(session);
    return known || fail(error, ERROR_INVALID, "%s: block_size must be %d", path, TRACE_BLOCK);
}

static int earliest_first(const void *left, const void *right) {
    const struct trace_request *a = left;
    const struct trace_request *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return a->prompt != b->prompt ? a->prompt - b->prompt : a->reply - b->reply;
}

void trace_sort(struct trace *trace) {
    if (trace->request_count)
        qsort(trace->requests, trace->request_count, sizeof *trace->requests, earliest_first);
}

void trace_free(struct trace *trace) {
    free(trace->blocks);
    free(trace->requests);
}

int trace_path(const struct trace *trace, int last, int *path) {
    for (int block = last; block; block = trace->blocks[block].parent)
        path[trace->blocks[block].depth - 1] = block;
    return trace->blocks[last].depth;
}
