// Compares a model's perplexity on a text with and without our kernels, and fails if they differ by more than 0.5%.
// usage: perplexity MODEL TEXT_FILE [THREADS [MOST_TOKENS]]
#include "hooked_model.h"

#include <math.h>

enum { WINDOW = 1024, BATCH = 256, MAX_TEXT = 1 << 20 }; // the text is read in windows, each from an empty context
#define TOLERANCE 0.005

static double surprise(const float *logits, int vocabulary, llama_token next) {
    float top = logits[0];
    for (int i = 1; i < vocabulary; i++)
        top = MAX(top, logits[i]);
    double total = 0;
    for (int i = 0; i < vocabulary; i++)
        total += expf(logits[i] - top);
    return log(total) - (logits[next] - top);
}

static double perplexity(struct hooked_model *model, const llama_token *tokens, int count) {
    struct llama_batch batch = llama_batch_init(BATCH, 0, 1);
    double sum = 0;
    for (int first = 0; first < count - 1; first += BATCH) {
        if (first % WINDOW == 0)
            llama_memory_clear(llama_get_memory(model->context), true);
        batch.n_tokens = 0;
        for (int i = first; i < MIN(first + BATCH, count - 1); i++)
            batch_append(&batch, tokens[i], i % WINDOW, 0, true);
        hooked_model_decode(model, batch);
        for (int i = 0; i < batch.n_tokens; i++)
            sum += surprise(llama_get_logits_ith(model->context, i), model->vocabulary, tokens[first + i + 1]);
    }
    llama_batch_free(batch);
    return exp(sum / (count - 1));
}

int main(int argc, char **argv) {
    static char text[MAX_TEXT];
    static llama_token tokens[MAX_TEXT + 2];
    if (argc < 3)
        give_up("usage: perplexity MODEL TEXT_FILE [THREADS [MOST_TOKENS]]");
    FILE *file = fopen(argv[2], "rb");
    if (!file)
        give_up("the text file cannot be opened");
    int length = (int)fread(text, 1, sizeof text, file), most = argc > 4 ? (int)strtol(argv[4], NULL, 10) : MAX_TEXT;
    fclose(file);
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = WINDOW;
    params.n_threads = params.n_threads_batch = argc > 3 ? MAX((int)strtol(argv[3], NULL, 10), 1) : 1;
    double results[2];
    for (int ours = 0; ours < 2; ours++) {
        struct hooked_model model = hooked_model_open(argv[1], params, ours);
        int count =
            llama_tokenize(llama_model_get_vocab(model.model), text, length, tokens, COUNT_OF(tokens), true, false);
        count = MIN(count, most);
        if (count < 2)
            give_up("the text needs at least two tokens");
        results[ours] = perplexity(&model, tokens, count);
        printf("%.4f over %d tokens (%s)\n", results[ours], count, ours ? kernel_hook_describe(model.hook) : "engine");
        hooked_model_close(&model);
    }
    double change = results[1] / results[0] - 1;
    printf("change: %+.2f%%\n", 100 * change);
    return fabs(change) <= TOLERANCE ? 0 : 1;
}
