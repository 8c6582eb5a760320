// A compiled template: a tree in which every variable, filter, test and method is already resolved.
#pragma once

#include "base/arena.h"
#include "jinja/builtins.h"

// One name as one scope uses it.
struct symbol {
    struct text name;
    bool local;     // the scope gives it a value, so it has a slot there
    bool parameter; // set on entering the scope
    bool set_first; // its first use is an assignment outside any `if`, which hides a variable of the input
    unsigned hops;  // from the scope's frame out to the frame with the slot
    unsigned slot;
    const struct symbol *outer; // where a local's first value comes from, or NULL
    unsigned outer_hops;
    const struct builtin *global; // in the outermost scope: the function it means if the input lacks the name
    struct symbol *next;
};

// The body of the template, a loop, a macro or a block. Each run of it has a frame.
struct scope {
    struct scope *parent;
    struct symbol *symbols;
    const struct symbol **locals; // by slot
    unsigned local_count;
    bool is_macro;
    const struct symbol *caller, *varargs, *kwargs; // of a macro that uses them
    struct scope *next;                             // in order of creation
};

// The comments name the fields that each kind uses.
enum node_kind {
    NODE_LITERAL,    // value
    NODE_VARIABLE,   // value: the name; symbol
    NODE_LIST,       // items; variant: the type
    NODE_DICT,       // items: keys and values in turn
    NODE_ATTRIBUTE,  // left.value; methods
    NODE_SUBSCRIPT,  // left[right]; methods if `right` is a literal string
    NODE_SLICE,      // left[items: start, stop and step]
    NODE_CALL,       // left(items)
    NODE_APPLY,      // a filter or test: builtin(left, items); value: its name
    NODE_KEYWORD,    // an argument or parameter: value=left
    NODE_SPREAD,     // an argument: *left, or **left if variant is TYPE_DICT
    NODE_NOT,        // left
    NODE_SIGN,       // left; variant: 1 or -1
    NODE_ARITHMETIC, // left, right; variant: the operation
    NODE_SUM,        // items joined by +
    NODE_CONCAT,     // items joined by ~
    NODE_COMPARE,    // left; items: a NODE_OPERAND for each link of the chain
    NODE_OPERAND,    // left; variant: the comparison
    NODE_AND,        // left, right
    NODE_OR,         // left, right
    NODE_CHOICE,     // left if condition else right, which may be NULL
    NODE_CAPTURE,    // the output of body, in scope
    NODE_MACRO,      // value: the name; items: a NODE_KEYWORD with a symbol for each parameter; body, scope

    NODE_PRINT,  // left
    NODE_IF,     // condition, body; right: the next branch, which has no condition if it is the else
    NODE_FOR,    // for left in right; symbol: `loop`; body, scope; condition; otherwise; variant: recursive
    NODE_FILTER, // the condition of a loop: left, its own copy of the target; condition, scope
    NODE_SET,    // left = right
    NODE_BLOCK,  // body, scope; items: a NODE_SET for each binding
    NODE_JUMP,   // variant: the flow
};

struct node {
    enum node_kind kind;
    int line;
    int variant;
    unsigned count; // of items
    struct node *next;
    struct node *left, *right, *condition, *items, *body, *otherwise;
    struct value value;
    const struct symbol *symbol;
    const struct builtin *builtin;
    const struct methods *methods; // NULL if no type has a method of that name
    struct scope *scope;
};

struct jinja {
    struct arena arena; // owns everything below
    struct scope *inputs;
    struct node *root; // a NODE_BLOCK
};

bool jj_parse(struct jinja *template, struct text source, struct error *error);
