// Starts libllama once for the process, and owns the route from its log to ours.
#include "engine/backend.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/log.h"
#include "base/memory.h"

enum { LINE_BYTES = 768 }; // leaves room in an error message for what we say before the cause

// Written only by backend_start.
static char backend_folder[PATH_MAX] = ENGINE_BACKEND_DIR;
static char common_library[PATH_MAX] = ENGINE_COMMON_LIBRARY;

// The engine logs a line in several pieces, so each thread gathers its own.
static _Thread_local char pending[LINE_BYTES];
static _Thread_local bool pending_is_error;
static _Thread_local char first_error[LINE_BYTES];

// The engine starts a line with the name of a function, which tells users nothing.
static const char *without_function_name(const char *line) {
    size_t length = strspn(line, "abcdefghijklmnopqrstuvwxyz0123456789_");
    return length && strncmp(line + length, ": ", 2) == 0 ? line + length + 2 : line;
}

static void end_line(void) {
    if (pending[0]) {
        log_line(strstr(pending, "failed to mlock") ? LOG_WARNING : LOG_DEBUG, "engine: %s", pending);
        if (pending_is_error && !first_error[0])
            snprintf(first_error, sizeof first_error, "%s", without_function_name(pending));
    }
    pending[0] = '\0';
}

static void on_engine_log(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level != GGML_LOG_LEVEL_CONT)
        pending_is_error = level == GGML_LOG_LEVEL_ERROR;
    while (*text) {
        size_t length = strcspn(text, "\n");
        size_t used = strlen(pending);
        snprintf(pending + used, sizeof pending - used, "%.*s", (int)length, text);
        text += length;
        if (*text == '\n') {
            end_line();
            text++;
        }
    }
}

void backend_forget_errors(void) {
    end_line();
    first_error[0] = '\0';
}

bool backend_fail(struct error *error, enum error_kind kind, const char *what) {
    end_line();
    return fail(error, kind, "%s: %s", what, first_error[0] ? first_error : "the engine gave no cause (try -v)");
}

// A libllama that is not the very file built against is an installed copy, which has the rest of the engine beside it.
static bool is_installed_copy(const char *library) {
    struct stat loaded, built;
    return stat(library, &loaded) != 0 || stat(ENGINE_LIBRARY, &built) != 0 || loaded.st_dev != built.st_dev ||
           loaded.st_ino != built.st_ino;
}

static void find_engine_beside(const char *library) {
    char *copy = alloc_string(library);
    const char *folder = dirname(copy);
    snprintf(backend_folder, sizeof backend_folder, "%s", folder);
    if (common_library[0])
        snprintf(common_library, sizeof common_library, "%s/%s", folder, ENGINE_COMMON_NAME);
    free(copy);
}

// Versions of libllama share one soname but not one ABI, so the loader cannot tell them apart.
static bool check_library(const char *library, struct error *error) {
    char digest[SHA256_HEX_SIZE];
    if (!sha256_of_file(library, NULL, digest, error))
        return false;
    if (strcmp(digest, ENGINE_LIBRARY_SHA256) == 0)
        return true;
    return fail(error, ERROR_INTERNAL,
                "%s is not the libllama that Reprise was built against (%s); install Reprise again, or rebuild with "
                "./run or `cmake -B build && cmake --build build`",
                library, backend_version());
}

bool backend_start(struct error *error) {
    static bool started;
    if (started)
        return true;
    Dl_info loaded;
    if (!dladdr(dlsym(RTLD_DEFAULT, "llama_backend_init"), &loaded))
        return fail(error, ERROR_INTERNAL, "cannot tell which libllama is loaded");
    if (!check_library(loaded.dli_fname, error))
        return false;
    if (is_installed_copy(loaded.dli_fname))
        find_engine_beside(loaded.dli_fname);
    llama_log_set(on_engine_log, NULL);
    unsetenv("GGML_BACKEND_PATH"); // it would load a backend from outside the folder
    ggml_backend_load_all_from_path(backend_folder);
    // With no backend at all, llama_backend_init would search the working directory.
    if (!ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU))
        return fail(error, ERROR_INTERNAL, "the engine has no backend for this CPU in %s", backend_folder);
    llama_backend_init();
    started = true;
    return true;
}

const char *backend_common_library(void) {
    return common_library[0] ? common_library : NULL;
}

const char *backend_version(void) {
    return ENGINE_DESCRIPTION;
}

void backend_list_devices(struct buffer *out) {
    for (size_t i = 0; i < ggml_backend_dev_count(); i++) {
        ggml_backend_dev_t device = ggml_backend_dev_get(i);
        if (ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU)
            continue;
        size_t free_bytes, total_bytes;
        ggml_backend_dev_memory(device, &free_bytes, &total_bytes);
        buffer_printf(out, "  %s: %s (%zu MiB, %zu MiB free)\n", ggml_backend_dev_name(device),
                      ggml_backend_dev_description(device), total_bytes >> 20, free_bytes >> 20);
    }
}
