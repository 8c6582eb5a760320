// For loops and the `loop` variable. A loop's condition is tested as late as possible, since the body may change
// what it depends on. The garbage of each turn is dropped when the turn ends.
#include "jinja/evaluate.h"

struct loop {
    const struct node *node;
    const struct frame *frame; // around the loop
    const struct list *list;   // or NULL for a range
    struct range range;
    size_t *accepted; // with a condition: the positions of the items that have passed it
    size_t accepted_count, tested, total;
    size_t index;
    int64_t depth;
    struct value last_change;
};

enum field { INDEX, INDEX0, REVINDEX, REVINDEX0, FIRST, LAST, LENGTH, DEPTH, DEPTH0, PREVITEM, NEXTITEM };

static size_t source_count(const struct loop *loop) {
    return loop->list ? loop->list->count : loop->range.count;
}

// The body may have shortened the list.
static struct value source_item(const struct loop *loop, size_t position) {
    if (position >= source_count(loop))
        return jj_undefined(TEXT("removed item"));
    return loop->list ? loop->list->items[position] : jj_range_item(&loop->range, position);
}

static struct value item_at(const struct loop *loop, size_t index) {
    return source_item(loop, loop->accepted ? loop->accepted[index] : index);
}

static bool passes(struct render *r, const struct loop *loop, size_t position) {
    if (r->builtins_running) // the condition could change a list that the builtin is reading
        jj_fail(r, "a filter or method cannot look ahead in a loop that has a condition");
    const struct node *filter = loop->node->condition;
    struct heap_mark mark = jj_mark(r);
    struct frame *frame = jj_enter(r, loop->frame, filter->scope);
    jj_bind(r, frame, filter->left, source_item(loop, position));
    bool passed = jj_truth(jj_evaluate(r, frame, filter->condition));
    jj_rewind(r, mark);
    return passed;
}

static bool has_item(struct render *r, struct loop *loop, size_t index) {
    if (!loop->accepted)
        return index < source_count(loop);
    while (index >= loop->accepted_count && loop->tested < MIN(loop->total, source_count(loop))) {
        size_t position = loop->tested++;
        if (passes(r, loop, position))
            loop->accepted[loop->accepted_count++] = position;
    }
    return index < loop->accepted_count;
}

size_t jj_loop_length(struct render *r, struct loop *loop) {
    has_item(r, loop, SIZE_MAX);
    return loop->accepted ? loop->accepted_count : source_count(loop);
}

static struct loop *start_loop(struct render *r, const struct node *node, struct value items) {
    struct loop *loop = jj_alloc(r, 1, sizeof *loop);
    *loop = (struct loop){.node = node};
    if (items.type == TYPE_RANGE)
        loop->range = *items.range;
    else
        loop->list = jj_items(r, items);
    loop->total = source_count(loop);
    if (node->condition)
        loop->accepted = jj_alloc(r, loop->total, sizeof *loop->accepted);
    return loop;
}

void jj_run_loop(struct render *r, const struct frame *frame, const struct node *node, struct value items,
                 int64_t depth) {
    struct loop *loop = start_loop(r, node, items);
    loop->frame = frame;
    loop->depth = depth;
    bool completed_a_turn = false; // Jinja2 runs the else part unless some turn reached the end of the body
    for (size_t index = 0; has_item(r, loop, index); index++) {
        struct heap_mark mark = jj_mark(r);
        struct frame *turn = jj_enter(r, frame, node->scope);
        loop->index = index;
        r->line = node->line;
        turn->slots[node->symbol->slot] = (struct value){.type = TYPE_LOOP, .loop = loop};
        jj_bind(r, turn, node->left, item_at(loop, index));
        jj_execute(r, turn, node->body);
        jj_rewind(r, mark);
        enum flow flow = r->flow;
        r->flow = FLOW_NORMAL;
        completed_a_turn |= flow == FLOW_NORMAL;
        if (flow == FLOW_BREAK)
            break;
    }
    if (!completed_a_turn && node->otherwise)
        jj_run_block(r, frame, node->otherwise);
}

struct value jj_recurse(struct render *r, const struct loop *loop, const struct call *call) {
    if (!loop->node->variant)
        jj_fail(r, "only a loop marked 'recursive' can be called");
    if (call->count != 1 || call->named)
        jj_fail(r, "'loop' takes one argument");
    size_t start = r->out->size;
    jj_run_loop(r, loop->frame, loop->node, call->args[0], loop->depth + 1);
    return jj_take(r, start);
}

static struct value field(struct render *r, const struct call *call) {
    struct loop *loop = call->self.loop;
    size_t index = loop->index;
    switch (call->variant) {
    case INDEX:
    case INDEX0:
        return jj_integer((int64_t)index + (call->variant == INDEX));
    case REVINDEX:
    case REVINDEX0:
        return jj_integer((int64_t)(jj_loop_length(r, loop) - index) - (call->variant == REVINDEX0));
    case FIRST:
        return jj_boolean(index == 0);
    case LAST:
        return jj_boolean(!has_item(r, loop, index + 1));
    case LENGTH:
        return jj_integer((int64_t)jj_loop_length(r, loop));
    case PREVITEM:
        return index ? item_at(loop, index - 1) : jj_undefined(TEXT("previtem"));
    case NEXTITEM:
        return has_item(r, loop, index + 1) ? item_at(loop, index + 1) : jj_undefined(TEXT("nextitem"));
    default:
        return jj_integer(loop->depth + (call->variant == DEPTH));
    }
}

static struct value cycle(struct render *r, const struct call *call) {
    if (!call->count)
        jj_fail(r, "'cycle' needs items to cycle through");
    return call->args[call->self.loop->index % call->count];
}

static struct value changed(struct render *r, const struct call *call) {
    struct loop *loop = call->self.loop;
    struct value now = jj_list_of(r, TYPE_TUPLE, call->args, call->count);
    if (jj_equal(r, now, loop->last_change))
        return jj_boolean(false);
    loop->last_change = now;
    jj_pin(r, now);
    return jj_boolean(true);
}

// The rows that are not variadic are fields: reading one runs it.
const struct builtin jj_loop_methods[] = {
    {"index", field, .variant = INDEX},       {"index0", field, .variant = INDEX0},
    {"revindex", field, .variant = REVINDEX}, {"revindex0", field, .variant = REVINDEX0},
    {"first", field, .variant = FIRST},       {"last", field, .variant = LAST},
    {"length", field, .variant = LENGTH},     {"depth", field, .variant = DEPTH},
    {"depth0", field, .variant = DEPTH0},     {"previtem", field, .variant = PREVITEM},
    {"nextitem", field, .variant = NEXTITEM}, {"cycle", cycle, .variadic = true},
    {"changed", changed, .variadic = true},   {0},
};
