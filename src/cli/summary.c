#include "cli/summary.h"

#include "base/log.h"
#include "cli/size.h"
#include "engine/backend.h"

static void log_memory(const struct memory_layout *layout) {
    const char *kind = memory_kind_name(layout->kind);
    size_t checkpoint = layout->state_bytes + layout->window_row_bytes * (size_t)layout->window_rows;
    if (layout->kind == MEMORY_OPAQUE)
        log_line(LOG_INFO, "memory: %s; each checkpoint is a whole state", kind);
    else if (!checkpoint)
        log_line(LOG_INFO, "memory: %s; %s a token, and no checkpoints are needed", kind,
                 size_name(layout->row_bytes).text);
    else
        log_line(LOG_INFO, "memory: %s; %s a token and %s a checkpoint", kind, size_name(layout->row_bytes).text,
                 size_name(checkpoint).text);
}

void summary_log(const struct api_backend *served, size_t cache_budget) {
    const struct model_facts *facts = model_facts(served->model);
    const struct engine_shape *shape = served->shape;
    log_line(LOG_INFO, "model: %s (%s, %s)", facts->path, facts->architecture, size_name(facts->bytes).text);
    log_memory(&shape->layout);
    log_line(LOG_INFO, "context: %d tokens %s %d slot%s (trained for %d); cache budget: %s", shape->context,
             shape->slots == 1 ? "in"
             : shape->unified  ? "shared by"
                               : "in each of",
             shape->slots, shape->slots == 1 ? "" : "s", facts->trained_context,
             cache_budget == SIZE_MAX ? "no limit" : size_name(cache_budget).text);
    log_line(LOG_INFO, "engine: %s on %s, %d thread%s; kernels: %s; drafts: %s", backend_version(),
             facts->uses_gpu ? "GPU" : "CPU", facts->threads, facts->threads == 1 ? "" : "s", shape->kernels,
             shape->drafts ? shape->drafts : "none");
    if (served->projector)
        log_line(LOG_INFO, "images: %s; %d tokens for a large one", projector_facts(served->projector)->path,
                 projector_facts(served->projector)->most_cells);
}
