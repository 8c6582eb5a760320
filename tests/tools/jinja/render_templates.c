// Renders each line of standard input, {"template", "variables", "now"}, and answers with a line of its own:
// {"text"} or {"error"}, and the "seconds" of processor time that rendering took. It runs on a stack of 1 MiB.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "jinja/jinja.h"

static json_t *answer(const json_t *request) {
    const json_t *source = json_object_get(request, "template");
    time_t now = json_integer_value(json_object_get(request, "now"));
    struct error error;
    struct buffer out = {0};
    struct jinja *template =
        jinja_compile((struct text){json_string_value(source), json_string_length(source)}, &error);
    clock_t start = clock();
    bool rendered = template && jinja_render(template, json_object_get(request, "variables"), now, &out, &error);
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    json_t *reply = rendered ? json_pack("{s:s%,s:f}", "text", buffer_text(&out).data, out.size, "seconds", seconds)
                             : json_pack("{s:s,s:f}", "error", error.message, "seconds", seconds);
    jinja_free(template);
    buffer_free(&out);
    return reply;
}

static void *serve(void *unused) {
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        json_t *request = json_loads(line, JSON_ALLOW_NUL, NULL);
        json_t *reply = request ? answer(request) : NULL;
        char *text = json_dumps(reply, 0);
        puts(text ? text : "null");
        free(text);
        json_decref(reply);
        json_decref(request);
    }
    free(line);
    return unused;
}

int main(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    return pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, 1 << 20) ||
           pthread_create(&thread, &attributes, serve, NULL) || pthread_join(thread, NULL);
}
