#include "cli/cache_command.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/memory.h"
#include "cli/cache_disk.h"
#include "cli/flags.h"
#include "cli/size.h"
#include "store/upkeep.h"

#define USAGE "reprise cache list|verify|clear [--cache-dir FOLDER]"

static void print_model(void *context, const struct model_usage *usage) {
    struct model_usage *total = context;
    if (!total->records)
        printf("%-16s %10s %10s %11s  %s\n", "LAST USED", "SIZE", "TOKEN ROWS", "CHECKPOINTS", "MODEL");
    total->records += usage->records;
    total->bytes += usage->bytes;
    char used[32] = "";
    struct tm local;
    if (localtime_r(&(time_t){usage->used / 1000000}, &local))
        strftime(used, sizeof used, "%Y-%m-%d %H:%M", &local);
    printf("%-16s %10s %10" PRId64 " %11" PRId64 "  ", used, size_name((uint64_t)usage->bytes).text, usage->rows,
           usage->checkpoints);
    for (const char *at = usage->model; *at; at++) // a file's name may hold a terminal's escapes
        putchar((unsigned char)*at < ' ' ? '?' : *at);
    putchar('\n');
}

static bool list(const char *folder, struct error *error) {
    struct model_usage total = {0};
    if (!upkeep_list(folder, print_model, &total, error))
        return false;
    printf("%" PRId64 " records, %s, in %s\n", total.records, size_name((uint64_t)total.bytes).text, folder);
    return true;
}

static bool verify(const char *folder, struct error *error) {
    struct verdict verdict;
    if (!upkeep_verify(folder, &verdict, error))
        return false;
    printf("%" PRId64 " records, %s, are intact in %s\n", verdict.intact, size_name(verdict.bytes).text, folder);
    if (verdict.index_damaged)
        return fail(error, ERROR_INTERNAL, "the index was damaged, so the cache has been emptied");
    return !verdict.damaged ||
           fail(error, ERROR_INTERNAL, "%" PRId64 " damaged or missing records have been removed", verdict.damaged);
}

static bool clear(const char *folder, struct error *error) {
    if (!upkeep_clear(folder, error))
        return false;
    printf("the cache in %s is empty\n", folder);
    return true;
}

static bool act(const char *action, struct settings *settings, struct error *error) {
    static const struct {
        const char *name;
        bool (*run)(const char *folder, struct error *error);
    } actions[] = {{"list", list}, {"verify", verify}, {"clear", clear}};
    if (settings->help)
        return puts("Usage: " USAGE) >= 0;
    const char *folder = cache_disk_folder(settings, error);
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (strcmp(action, actions[i].name) == 0)
            return folder && actions[i].run(folder, error);
    return fail(error, ERROR_INVALID, "usage: " USAGE);
}

bool cache_command(char *const *arguments, struct error *error) {
    bool has_action = arguments[0] && arguments[0][0] != '-';
    struct settings settings = settings_defaults();
    struct buffer notices = {0};
    bool ok = flags_parse(arguments + has_action, &settings, &notices, error) &&
              act(has_action ? arguments[0] : "", &settings, error);
    buffer_free(&notices);
    settings_free(&settings);
    return ok;
}
