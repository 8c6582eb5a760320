// The tiers below RAM, as the scheduler sees them. All file work happens on the store's own threads or in store_find,
// all network traffic on its own threads, and any fault only makes a match or a load shorter.
#pragma once

#include "base/error.h"
#include "cache/sharing.h"
#include "engine/identity.h"
#include "store/tier.h"

struct store;
struct store_load;
struct publication;

// The Valkey server, or any node of the cluster, that holds the shared tier. All is copied.
struct shared_options {
    const char *host; // NULL turns the tier off
    int port;
    bool tls;
    const char *user, *password, *database; // each may be NULL
    const char *secret;
};

// Zero picks the default for each limit.
struct store_options {
    const char *folder;     // copied; made if it is missing. NULL turns the disk tier off
    const char *model_name; // copied, for `reprise cache list`; or NULL
    struct memory_layout layout;
    struct shared_options shared;

    // The digest of whatever changes the state. If that is slow to learn, `identify` gives it from a store thread.
    // Until then, what is put stays queued. store_close waits for it, so it must give up when the process stops.
    uint8_t identity[IDENTITY_BYTES];
    bool (*identify)(void *context, uint8_t identity[IDENTITY_BYTES], struct error *error);
    void *identify_context;

    uint64_t capacity;          // bytes in the folder, over all models
    uint64_t daily_bytes;       // written in a day, by all servers on the folder
    uint64_t spare_bytes;       // left free on the disk
    double (*wall_clock)(void); // seconds since 1970, for tests
};

enum {
    STORE_EXPIRY_DAYS = 30,
    SHARED_SILENCE_SECONDS = 2, // after which the shared tier counts as down
};

struct tier_status {
    bool on, reachable;
    uint64_t written_bytes, read_bytes; // of records, since the store was opened
    uint64_t used_bytes;                // by all servers, when last seen; 0 if unknown
};

struct store_status {
    uint64_t capacity, daily_bytes;       // of the disk
    uint64_t written_bytes, read_bytes;   // over all tiers
    struct tier_status tiers[TIER_COUNT]; // RAM is not the store's, and is left zeroed
};

// Does not look through the folder, and waits only briefly for `identify`.
struct store *store_open(const struct store_options *options, struct error *error);

// Writes what is queued for at most `seconds`, and frees the store. Every load must have been ended. Accepts NULL.
void store_close(struct store *store, double seconds);

// Waits until the folder has been tidied and nothing is queued.
void store_flush(struct store *store);

// Takes no lock, so any thread may call it.
struct store_status store_status(struct store *store);

struct store_match {
    int resume; // the most tokens that a load could skip, by the rule in cache/rule.h
    int rows;   // how many leading tokens have their rows stored
};

// Counts what is queued for writing as stored. It reads the index, so any thread but the scheduler's may call it.
// It leaves out the shared tier, which only a load asks, so that no request that is cached here waits for it.
struct store_match store_find(struct store *store, struct cache_key key);

struct store_request {
    struct cache_key key;        // copied
    int first_row;               // the caller has the rows before this one
    int resume;                  // what the caller can skip without the store
    double token_seconds;        // to read a token; 0 if not measured yet
    void (*wake)(void *context); // called from a store thread once the load is ready, never after store_load_end
    void *context;
    bool only_looks; // it fetches nothing, and tells in its outcome what it would
};

// None of the rest blocks. A load fetches and verifies the deepest state that is quicker to fetch than to compute.
struct store_load *store_load_start(struct store *store, const struct store_request *request);
bool store_load_ready(const struct store_load *load);

struct store_outcome {
    enum tier tier;            // the furthest that the state came from
    bool failed;               // a tier did not deliver what it had listed, or could not be asked
    int wanted;                // the length of the state that a load which only looks would have fetched, or 0
    struct store_match stored; // what store_find would say now that the load has seen the damage
};

// Of a load that is ready.
struct store_outcome store_load_outcome(const struct store_load *load);

// Ends the load, ready or not. The caller frees the snapshot, whose length is 0 if there is nothing to gain.
// Its runs may reach beyond what was asked for, at either end.
// Like store_begin_shutdown, it waits for a `wake` in progress, so the caller holds no lock that `wake` takes.
struct snapshot store_load_end(struct store *store, struct store_load *load);

// Queues whatever of `snapshot` is not on the disk yet, and takes its references. `key` is its `length` tokens, and is
// copied. The rows may be any runs of them. If it has window rows, a state or logits, it is also a whole checkpoint.
// The store may decline: when the queue, the disk or the day's allowance is full.
void store_put(struct store *store, struct cache_key key, struct snapshot *snapshot);

// The bytes that are queued. `wake`, if not NULL, is called once from a store thread when they next fall to 0.
size_t store_backlog(struct store *store, void (*wake)(void *context), void *context);

// What another server needs in order to go on with `key`.
struct store_offer {
    struct cache_key key;
    struct snapshot rows; // those that are at hand
    struct {
        struct snapshot snapshot; // without rows
        bool lasting;             // other conversations start from it too
    } checkpoints[SHARED_CHECKPOINTS_MAX];
    size_t count;
};

enum publication_state { PUBLISHING, PUBLICATION_LACKS_ROWS, PUBLISHED, UNPUBLISHED };

struct publication_status {
    enum publication_state state;
    int first_row; // that it lacks
    bool late;     // it was awaited for as long as was asked, or the tier is down
};

// Sends the shared tier, which must be on, what it lacks of the offer. Copies the key and takes the references.
// The latest `wake` is called from a store thread whenever the status of any publication has changed.
struct publication *store_publish(struct store *store, struct store_offer *offer, void (*wake)(void *context),
                                  void *context);
struct publication_status store_publication_status(struct store *store, const struct publication *publication);

// Puts it before those that nobody waits for.
void store_await_publication(struct store *store, struct publication *publication, double seconds);

// Takes the references of some rows that start at the first that it lacks. It may then lack later ones.
void store_supply_publication(struct store *store, struct publication *publication, struct snapshot *rows);

// Every publication must be ended. It goes on with what it has.
void store_end_publication(struct store *store, struct publication *publication);

// The process is about to exit: from now on, what is put goes before what was queued, in order and without a bound on
// the queue, and no `wake` is called.
void store_begin_shutdown(struct store *store);
