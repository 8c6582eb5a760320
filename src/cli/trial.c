#include "cli/trial.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/arena_printf.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "engine/backend.h"
#include "store/store.h"

enum {
    PILOT_TOKENS_MIN = 12,
    PILOT_TOKENS_MAX = 200,
    PILOT_GROWTH = 4,
    LOAD_POLL_NANOSECONDS = 100000,
};

static const double WHOLE_SECONDS = 55; // leaves the rest of a minute for the last batch and for freeing the model
static const double WORK_SECONDS_MIN = 25;
static const double PILOT_SECONDS = 0.5; // a longer read is a good enough measure

struct running {
    struct job job;
    struct trial_request *request; // borrowed
    int *unstarted;                // borrowed: how many jobs of its group have had no logits yet
    int vocab_size;
    int steps;
    double submitted_at;
    bool done;
    enum job_end end;
};

static struct job_step on_logits(struct job *job, const float *logits) {
    struct running *running = job->owner;
    struct trial_request *request = running->request;
    int step = running->steps++;
    if (step == 0) {
        request->first_token_seconds = clock_now() - running->submitted_at;
        --*running->unstarted;
    }
    if (request->logits)
        memcpy(request->logits + (size_t)step * running->vocab_size, logits, running->vocab_size * sizeof *logits);
    if (step < request->fed_count)
        return (struct job_step){.token = request->tokens[request->prompt_count + step]};
    return (struct job_step){.token = request->tokens[0], .stop = *running->unstarted == 0};
}

static void on_done(struct job *job, enum job_end end) {
    struct running *running = job->owner;
    running->request->cached_tokens = job->report.cached_tokens;
    running->request->generation_seconds = job->report.generation_seconds;
    running->request->tier = job->report.tier;
    running->end = end;
    running->done = true;
}

static bool is_late(const struct trial *trial) {
    return !trial->must_finish && clock_now() > trial->deadline;
}

static bool await(struct trial *trial, struct running *running, struct error *error) {
    const atomic_bool *stop = trial->settings->engine.stop;
    while (!running->done) {
        if (*stop || is_late(trial))
            scheduler_cancel(trial->scheduler, &running->job);
        if (!scheduler_step(trial->scheduler) && !running->done)
            nanosleep(&(struct timespec){.tv_nsec = LOAD_POLL_NANOSECONDS}, NULL);
    }
    if (running->end == JOB_FAILED)
        return fail(error, ERROR_INTERNAL, "%s", running->job.report.error.message);
    return running->end != JOB_CANCELLED ||
           fail(error, ERROR_UNAVAILABLE, "%s", *stop ? "stopped by a signal" : "the time ran out");
}

// Each copy keeps its slot until all have one. Several copies must ask for no logits.
static bool run_copies(struct trial *trial, struct trial_request *request, int count, struct error *error) {
    static const struct job_listener listener = {.next = on_logits, .done = on_done};
    struct running *group = alloc_zeroed((size_t)count, sizeof *group);
    int unstarted = count;
    for (struct running *running = group; running < group + count; running++) {
        *running = (struct running){
            .job = {.prompt = request->tokens,
                    .prompt_count = request->prompt_count,
                    .tenant = {{request->tenant}},
                    .use_cache = !request->uncached,
                    .listener = &listener,
                    .owner = running},
            .request = request,
            .unstarted = &unstarted,
            .vocab_size = trial->shape->vocab_size,
            .submitted_at = clock_now(),
        };
        scheduler_prepare(trial->scheduler, &running->job);
        scheduler_submit(trial->scheduler, &running->job);
    }
    bool ok = true;
    for (int i = 0; i < count; i++)
        ok &= await(trial, &group[i], error);
    free(group);
    return ok;
}

bool trial_run(struct trial *trial, struct trial_request *request, struct error *error) {
    return run_copies(trial, request, 1, error);
}

// An uncached job leaves its slot empty.
bool trial_empty_slots(struct trial *trial, struct error *error) {
    struct trial_request filler = {.tokens = &(token_id){0}, .prompt_count = 1, .uncached = true};
    return run_copies(trial, &filler, trial->shape->slots, error);
}

bool trial_ran_out(const struct trial *trial, const struct error *error) {
    return error->kind == ERROR_UNAVAILABLE && !*trial->settings->engine.stop;
}

// The folder serves one model, so any identity will do, and the weights need not be read for one.
static bool start_cache(struct trial *trial, struct error *error) {
    struct store_options options = {.folder = trial->folder, .layout = trial->shape->layout, .spare_bytes = 1};
    trial->store = store_open(&options, error);
    if (!trial->store)
        return false;
    trial->scheduler = scheduler_new(
        trial->parts.engine,
        &(struct scheduler_options){.cache_bytes = parts_cache_budget(CACHE_MIB_AUTOMATIC), .store = trial->store});
    return true;
}

static void stop_cache(struct trial *trial, double writing_seconds) {
    scheduler_free(trial->scheduler);
    store_close(trial->store, writing_seconds);
    trial->scheduler = NULL;
    trial->store = NULL;
}

bool trial_restart(struct trial *trial, struct error *error) {
    if (!trial_empty_slots(trial, error)) // as a new scheduler expects them
        return false;
    stop_cache(trial, trial->must_finish ? WHOLE_SECONDS : trial->deadline - clock_now());
    engine_set_deadline(trial->parts.engine, 0); // stopping has set one
    return start_cache(trial, error);
}

static uint32_t draw(uint32_t *state, size_t choices) {
    *state = *state * 1664525U + 1013904223U;
    return (*state >> 16) % choices;
}

// Trained models round, and depend on their context, as in real use only when the text is language.
bool trial_text(const struct trial *trial, uint32_t seed, int count, struct tokens *out, struct error *error) {
    static const char *const people[] = {"Ada", "Bruno", "Chen", "Dalia", "Emeka", "Freya", "Goran", "Hana", "Ivo"};
    static const char *const verbs[] = {"sold", "found", "painted", "lost", "weighed", "shipped", "repaired"};
    static const char *const things[] = {"lamps", "boats", "maps", "clocks", "violins", "kettles", "gloves", "keys"};
    static const char *const places[] = {"Oslo", "Lima", "Cairo", "Quebec", "Hanoi", "Perth", "Turin"};
    struct buffer text = {0};
    bool ok = true;
    for (int sentences = 0; ok && out->count < count;) {
        for (int goal = 2 * sentences + 4; sentences < goal; sentences++) {
            const char *person = people[draw(&seed, COUNT_OF(people))];
            const char *verb = verbs[draw(&seed, COUNT_OF(verbs))];
            const char *thing = things[draw(&seed, COUNT_OF(things))];
            const char *place = places[draw(&seed, COUNT_OF(places))];
            buffer_printf(&text, "%s %s %u %s in %s. ", person, verb, 2 + draw(&seed, 98), thing, place);
        }
        out->count = 0;
        ok = vocab_tokenize(model_vocab(trial->parts.model), buffer_text(&text), TOKENIZE_ADD_SPECIAL, out, error) &&
             (out->count >= sentences || fail(error, ERROR_UNSUPPORTED, "the model's tokenizer drops English text"));
    }
    buffer_free(&text);
    out->count = MIN(out->count, count);
    return ok;
}

// A short read overstates the cost of a token, most of all on a GPU, so reads grow while they are quick.
static bool measure_speed(struct trial *trial, struct error *error) {
    struct tokens text = {0};
    bool ok = trial_text(trial, 0, PILOT_TOKENS_MAX + 1, &text, error);
    for (int count = PILOT_TOKENS_MIN; ok && count <= PILOT_TOKENS_MAX; count *= PILOT_GROWTH) {
        struct trial_request pilot = {.tokens = text.ids, .prompt_count = count, .fed_count = 1, .uncached = true};
        ok = trial_run(trial, &pilot, error);
        trial->token_seconds = pilot.first_token_seconds / count;
        trial->pass_seconds = pilot.generation_seconds;
        if (pilot.first_token_seconds > PILOT_SECONDS)
            break;
    }
    tokens_free(&text);
    return ok;
}

static bool make_folder(struct trial *trial, struct error *error) {
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    char *folder = alloc_string(arena_printf(&trial->settings->arena, "%s/reprise-XXXXXX", parent));
    trial->folder = mkdtemp(folder);
    if (trial->folder)
        return true;
    fail(error, ERROR_INVALID, "cannot make a temporary folder in %s: %s; set TMPDIR", parent, strerror(errno));
    free(folder);
    return false;
}

static void describe(const struct trial *trial) {
    const struct model_facts *facts = model_facts(trial->parts.model);
    printf("model:  %s (%s, %s memory)\n", facts->path, facts->architecture,
           memory_kind_name(trial->shape->layout.kind));
    printf("engine: %s on %s; kernels: %s\n", backend_version(), facts->uses_gpu ? "GPU" : "CPU",
           trial->shape->kernels);
}

static bool open_trial(struct trial *trial, struct error *error) {
    struct settings *settings = trial->settings;
    settings->cache_disk_mib = 0; // or the model's digest would be noted in the user's cache
    settings->served.slot_folder = NULL;
    // They would take tokens back within a cold run, and speed up made-up text as they would no other.
    settings->engine.drafts.suffixes = false;
    if (!make_folder(trial, error) || !parts_load(&trial->parts, settings, error))
        return false;
    trial->shape = engine_shape(trial->parts.engine);
    trial->deadline = MAX(trial->deadline, clock_now() + WORK_SECONDS_MIN);
    describe(trial);
    return start_cache(trial, error) && measure_speed(trial, error);
}

static void close_trial(struct trial *trial) {
    stop_cache(trial, 0);
    parts_free(&trial->parts);
    if (trial->folder)
        path_remove_folder(trial->folder);
    free(trial->folder);
}

bool trial_command(const char *name, bool (*body)(struct trial *trial, struct error *error), char *const *arguments,
                   struct error *error) {
    struct settings settings = settings_defaults();
    struct buffer notices = {0};
    struct trial trial = {.settings = &settings, .deadline = clock_now() + WHOLE_SECONDS, .must_finish = true};
    setvbuf(stdout, NULL, _IOLBF, 0);
    bool ok = flags_parse(arguments, &settings, &notices, error);
    if (ok && settings.help)
        printf("Usage: reprise %s " MODEL_USAGE "\nGive it the flags that you serve with; see reprise --help.\n", name);
    else if (ok)
        ok = parts_prepare(&settings, &notices, error) && open_trial(&trial, error) && body(&trial, error);
    close_trial(&trial);
    buffer_free(&notices);
    settings_free(&settings);
    return ok;
}
