// Everything that a command line and the environment say about one run of the server.
#pragma once

#include "api/api.h"
#include "base/words.h"
#include "cli/hub.h"

enum flag_source { SOURCE_NONE, SOURCE_ENVIRONMENT, SOURCE_COMMAND_LINE };

enum {
    CACHE_MIB_UNLIMITED = -1,
    CACHE_MIB_AUTOMATIC = -2,
};

// Strings point into the arguments, the environment or `arena`.
struct settings {
    bool help, version, list_devices, list_cache, bash_completion;

    struct engine_options engine;
    struct hub_options hub;
    struct http_options http;
    struct api_backend served; // the aliases, switches and defaults; its JSON values are owned
    struct chat_options chat;
    int cache_mib, cache_disk_mib;
    const char *cache_folder, *cache_url;

    const char *log_file;
    int verbosity;
    bool verbose, quiet;

    // As typed; settings_complete() works them into the fields above.
    struct words hosts, aliases, api_keys, cors_origins, allowed_hosts, stops, dry_breakers, logit_biases, draft_types;
    const char *api_key_file, *template_file, *template_arguments, *grammar_file, *schema, *schema_file;
    const char *sampler_letters, *reasoning_format, *draft_repository;
    enum choice fit, reasoning;
    float rope_stretch;
    bool no_projector, escapes, map_weights, lock_weights, direct_io;

    enum flag_source *sources; // for each flag of the table
    struct arena arena;        // owned
};

struct settings settings_defaults(void);

// Reads the files that flags name, and settles flags that depend on one another.
bool settings_complete(struct settings *settings, struct error *error);

// Downloads the draft model of -hfd, if there is one. Call it once `hub.stop` is set.
bool settings_fetch_draft(struct settings *settings, struct error *error);

// Takes the model's own sampling values and chat templates, wherever no flag was given. `model` must outlive them.
// Fails if the sampling flags do not suit the model.
bool settings_adopt_model(struct settings *settings, const struct model *model, struct error *error);
void settings_free(struct settings *settings);
