// The short convolution over time in recurrent layers, and the step that lays out its input. Its input runs along time
// and everything around it along the channels, so both steps are mostly a transposition.
#include "base/memory.h"
#include "kernels/isa/set.h"

enum { STEP = CONVOLUTION_CHANNELS, SPAN = 64 }; // a job's channels fill a cache line; SPAN tokens are turned at once
enum { CHANNELS_AHEAD = 8 * STEP };              // of the weights, which come from memory

// Turns `count` numbers from each of LANES rows into vectors in which a lane is a row. Nothing else is read.
INLINE void read_columns(words *out, const float *first, size_t stride, size_t count) {
    if (count < 4) {
        for (size_t i = 0; i < count; i++)
            for (size_t lane = 0; lane < LANES; lane++)
                memcpy((uint32_t *)(out + i) + lane, first + lane * stride + i, sizeof *first);
        return;
    }
    for (size_t i = 0; i < count; i += 4) {
        size_t start = MIN(i, count - 4);
        load_across(out + start, (const char *)(first + start), stride * sizeof *first);
    }
}

static void convolve_channels(const struct convolution *c, size_t sequence, size_t channel) {
    size_t taps = (size_t)c->taps, tokens = (size_t)c->tokens, channels = (size_t)c->channels,
           width = taps - 1 + tokens;
    words weights[STEP / LANES][MAX_TAPS], columns[STEP / LANES][SPAN + MAX_TAPS];
    prefetch_bytes(c->weights + (channel + CHANNELS_AHEAD) * taps, STEP * taps * sizeof(float));
    for (size_t v = 0; v < STEP / LANES; v++)
        read_columns(weights[v], c->weights + (channel + v * LANES) * taps, taps, taps);
    for (size_t first = 0; first < tokens; first += SPAN) {
        size_t count = MIN(SPAN, tokens - first);
        for (size_t v = 0; v < STEP / LANES; v++)
            read_columns(columns[v], c->series + (sequence * channels + channel + v * LANES) * width + first, width,
                         taps - 1 + count);
        for (size_t t = 0; t < count; t++) {
            floats sums[STEP / LANES] = {0};
            for (size_t tap = 0; tap < taps; tap++) {
                UNROLLED
                for (size_t v = 0; v < STEP / LANES; v++)
                    sums[v] = fma_lanes((floats)columns[v][t + tap], (floats)weights[v][tap], sums[v]);
            }
            memcpy(c->out + (sequence * tokens + first + t) * channels + channel, sums, sizeof sums);
        }
    }
}

void ISA(convolve)(const struct convolution *convolution, struct worker *worker) {
    size_t parts = (size_t)convolution->channels / STEP;
    for (struct jobs jobs = jobs_begin(worker, (size_t)convolution->sequences * parts); jobs_next(worker, &jobs);)
        convolve_channels(convolution, jobs.current / parts, jobs.current % parts * STEP);
    worker_finish(worker);
}

static void join_channels(const struct series_join *join, size_t sequence, size_t channel) {
    size_t kept = (size_t)join->kept, width = kept + (size_t)join->tokens,
           row = sequence * (size_t)join->channels + channel;
    float *out = join->out + row * width;
    const float *history = join->history + row * kept;
    // The usual three numbers are copied as four; the first new token then replaces the fourth.
    const size_t quick = kept == 3 ? STEP - 1 : 0;
    for (size_t i = 0; i < quick; i++)
        memcpy(out + i * width, history + i * kept, 4 * sizeof *out);
    for (size_t i = quick; i < STEP; i++)
        for (size_t t = 0; t < kept; t++)
            out[i * width + t] = history[i * kept + t];
    out += kept;
    int token = 0;
    for (; token + LANES <= join->tokens; token += LANES) {
        words series[STEP];
        const float *first = (const float *)row_at(&join->news, token, 0, (int)sequence) + channel;
        read_columns(series, first, join->news.token_stride / sizeof *first, STEP);
        for (size_t i = 0; i < STEP; i++)
            store(out + i * width + token, (floats)series[i]);
    }
    for (; token < join->tokens; token++) {
        const float *news = (const float *)row_at(&join->news, token, 0, (int)sequence) + channel;
        UNROLLED
        for (size_t i = 0; i < STEP; i++)
            out[i * width + (size_t)token] = news[i];
    }
}

void ISA(join_series)(const struct series_join *join, struct worker *worker) {
    size_t parts = (size_t)join->channels / STEP;
    for (struct jobs jobs = jobs_begin(worker, (size_t)join->sequences * parts); jobs_next(worker, &jobs);)
        join_channels(join, jobs.current / parts, jobs.current % parts * STEP);
    worker_finish(worker);
}
