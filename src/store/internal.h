// The inside of `struct store`, for store.c, writer.c, publisher.c and load.c.
#pragma once

#include "store/catalog.h"
#include "store/folder.h"
#include "store/threads.h"

// It stays in the queue, unchanged, until its records are in the index, so that it can be found at every moment.
struct put {
    struct put *next;
    struct tenant tenant;
    struct tokens tokens;
    struct snapshot snapshot; // may be empty, which marks the tokens' records as used
    size_t bytes;
    bool urgent; // put during shutdown
};

struct publisher {
    pthread_t thread;
    struct publication *queue; // oldest first
    bool news;                 // that `wake` has yet to tell of
    void (*wake)(void *context);
    void *context;
};

struct store {
    struct store_options options; // it owns the model's name; its identity is valid once `identified`
    atomic_bool identified;
    atomic_bool stop;                                       // the time for writing is over
    _Atomic uint64_t written_bytes, read_bytes, used_bytes; // of the disk
    atomic_bool folder_usable;                              // the latest look at it succeeded

    struct shared shared;

    bool has_disk;
    pthread_t writer;          // it also learns the identity, so it runs even without a disk
    struct folder folder;      // the writer's, except for folder_read
    struct error last_warning; // the writer's

    pthread_mutex_t reader_lock; // guards `reader`
    struct index reader;

    pthread_mutex_t lock; // guards what follows
    pthread_cond_t changed;
    struct publisher publisher;
    struct put *queue;
    size_t queued_bytes;
    int queued_count;
    int loads;                      // whose threads are running
    double read_speeds[TIER_COUNT]; // bytes per second; 0 until measured
    bool started, tidied;           // the writer is past `identify`, and past its first look at the folder
    bool shutting_down;
    void (*drained)(void *context);
    void *drained_context;

    pthread_mutex_t
        wake_lock; // held during every `wake`, and taken before `lock`; guards `silent` and each load's `wake`
    bool silent;
};

static inline struct cache_key put_key(const struct put *put) {
    return (struct cache_key){&put->tenant, put->tokens.ids, put->tokens.count};
}

void store_survey_queue(struct store *store, struct cache_key key, struct survey *survey);

// The queue, and then the index.
struct survey store_survey(struct store *store, struct cache_key key, bool check_names);

struct store_match store_match_of(const struct survey *survey, int count);

void *store_run_publisher(void *store);

// Stores what is missing of `put`. With NULL it only tidies the folder.
void store_write(struct store *store, const struct put *put);
