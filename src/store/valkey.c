#include "store/valkey.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "store/threads.h"

enum {
    POOL_MAX = 4,      // idle sessions: the publisher's, two loads' and a lookup's
    CHECK_SECONDS = 5, // also keeps a firewall from forgetting the connections
    OPEN_SECONDS = 1,
    WARNING_SECONDS = 60,
    PAUSE_MICROSECONDS = 20000, // between two checks, however many sessions fail
};

static const double RETRY_SECONDS_MIN = 0.1, RETRY_SECONDS_MAX = 1;

struct valkey {
    struct shared_options server; // it owns the strings, and has no secret
    SSL_CTX *tls;                 // owned, or NULL
    struct valkey_health health;
    atomic_bool stop;
    pthread_t watcher;

    pthread_mutex_t lock; // guards what follows
    pthread_cond_t changed;
    struct cluster cluster; // only the watcher changes it
    uint64_t generation;    // how often it has been found
    struct session *pool;   // owned
    bool doubted;           // a session has failed since the last check
    bool checked;           // at least once
    bool missed;            // the log says that it is down
    double warned_at;       // of a refusal
};

// Needs the lock. `failure` is NULL if the store answers.
static void set_reachable(struct valkey *valkey, const struct error *failure) {
    const struct shared_options *server = &valkey->server;
    if (failure && !valkey->missed && !valkey->stop)
        log_line(LOG_WARNING, "going on without the shared cache at %s:%d until it answers: %s", server->host,
                 server->port, failure->message);
    if (!failure && valkey->missed)
        log_line(LOG_INFO, "the shared cache at %s:%d answers now", server->host, server->port);
    valkey->missed = failure;
    valkey->health.reachable = !failure;
}

static bool until_stopped(void *context) {
    return !((struct valkey *)context)->stop;
}

static struct session *watcher_session(struct valkey *valkey, const struct cluster *cluster) {
    return session_new(cluster, &valkey->server, valkey->tls, (struct patience){until_stopped, valkey});
}

struct inquiry {
    const struct endpoint *asked;
    struct cluster *found;
    bool whole;
};

static void take_slots(void *context, size_t number, const redisReply *reply) {
    (void)number;
    struct inquiry *inquiry = context;
    if (reply->type == REDIS_REPLY_ERROR) { // it is no cluster
        cluster_add(inquiry->found, inquiry->asked);
        inquiry->whole = true;
    } else {
        inquiry->whole = cluster_read(inquiry->found, reply, inquiry->asked);
    }
}

static bool resolve_nodes(struct cluster *cluster, struct error *error) {
    for (size_t i = 0; i < cluster->count; i++) {
        struct endpoint *node = &cluster->nodes[i];
        if (node->address_size)
            continue;
        struct cluster addresses = {0};
        cluster_add_resolved(&addresses, node);
        if (addresses.count)
            *node = addresses.nodes[0];
        cluster_free(&addresses);
        if (!node->address_size)
            return fail(error, ERROR_UNAVAILABLE, "its node %s has no address", node->host);
    }
    return true;
}

// Asks one node for all.
static bool inquire(struct valkey *valkey, const struct endpoint *node, struct cluster *found, struct error *error) {
    cluster_free(found);
    cluster_add(found, node);
    struct session *session = watcher_session(valkey, found);
    cluster_free(found);
    struct inquiry inquiry = {node, found, false};
    session_send_to(session, 0, &(struct valkey_command){{TEXT("PING")}}, (struct receiver){0});
    session_send_to(session, 0, &(struct valkey_command){{TEXT("CLUSTER"), TEXT("SLOTS")}},
                    (struct receiver){take_slots, &inquiry, .takes_errors = true});
    bool answered = session_wait(session, 0);
    *error = session->error;
    session_free(session);
    return answered && (inquiry.whole || fail(error, ERROR_UNAVAILABLE, "the cluster does not serve every slot")) &&
           resolve_nodes(found, error);
}

static void take_memory(void *context, size_t number, const redisReply *reply) {
    (void)number;
    static const char FIELD[] = "\nused_memory:";
    const char *line = reply->type == REDIS_REPLY_STRING ? strstr(reply->str, FIELD) : NULL;
    *(uint64_t *)context += line ? strtoull(line + strlen(FIELD), NULL, 10) : 0;
}

// The seconds until every node has answered.
static double ask_all(struct session *session, struct valkey_command command, struct receiver receiver) {
    double started = clock_now();
    for (size_t i = 0; i < session->cluster.count; i++)
        session_send_to(session, i, &command, receiver);
    session_wait(session, 0);
    return clock_now() - started;
}

static bool check(struct valkey *valkey, struct session *session) {
    uint64_t used = 0;
    double ping = ask_all(session, (struct valkey_command){{TEXT("PING")}}, (struct receiver){0});
    double info = ask_all(session, (struct valkey_command){{TEXT("INFO"), TEXT("memory")}},
                          (struct receiver){take_memory, &used, .takes_errors = true});
    // Unlike PING, a key is refused while a cluster is down.
    session_send(session, &(struct valkey_command){{TEXT("EXISTS"), TEXT("reprise1:")}}, (struct receiver){0});
    if (!session_wait(session, 0))
        return false;
    valkey->health.latency = MIN(ping, info); // the first may include a handshake
    valkey->health.used_bytes = used;
    return true;
}

static void empty_pool(struct valkey *valkey) {
    for (struct session *session; (session = valkey->pool); session_free(session))
        valkey->pool = session->next;
}

// Finds the nodes through the URL's host or any node that was known, and takes them into use if all answer.
static bool discover(struct valkey *valkey, struct error *error) {
    struct cluster candidates = {0}, found = {0};
    struct endpoint seed = {.port = valkey->server.port};
    snprintf(seed.host, sizeof seed.host, "%s", valkey->server.host);
    cluster_add_resolved(&candidates, &seed);
    for (size_t i = 0; valkey->cluster.count > 1 && i < valkey->cluster.count; i++)
        cluster_add(&candidates, &valkey->cluster.nodes[i]);
    fail(error, ERROR_UNAVAILABLE, "the name has no address");
    bool known = false;
    for (size_t i = 0; i < candidates.count && !known; i++)
        known = inquire(valkey, &candidates.nodes[i], &found, i ? &(struct error){0} : error);
    struct session *session = known ? watcher_session(valkey, &found) : NULL;
    bool sound = session && check(valkey, session);
    if (sound) {
        pthread_mutex_lock(&valkey->lock);
        cluster_copy(&valkey->cluster, &found);
        session->generation = ++valkey->generation;
        empty_pool(valkey);
        valkey->pool = session;
        set_reachable(valkey, NULL);
        pthread_mutex_unlock(&valkey->lock);
    } else if (session) {
        *error = session->error;
        session_free(session);
    }
    cluster_free(&candidates);
    cluster_free(&found);
    return sound;
}

static bool is_still_there(struct valkey *valkey) {
    struct session *session = valkey_begin(valkey, (struct patience){until_stopped, valkey});
    if (!session)
        return false;
    check(valkey, session);
    return valkey_end(valkey, session) == ERROR_NONE;
}

static void *watch(void *context) {
    struct valkey *valkey = context;
    for (double retry = 0; !valkey->stop; usleep(PAUSE_MICROSECONDS)) {
        struct error error;
        bool up = is_still_there(valkey) || discover(valkey, &error);
        retry = up ? 0 : MIN(MAX(2 * retry, RETRY_SECONDS_MIN), RETRY_SECONDS_MAX);
        double deadline = store_real_time() + (up ? CHECK_SECONDS : retry);
        pthread_mutex_lock(&valkey->lock);
        if (!up)
            set_reachable(valkey, &error);
        valkey->checked = true;
        pthread_cond_broadcast(&valkey->changed);
        while (!valkey->stop && !valkey->doubted && store_wait_until(&valkey->changed, &valkey->lock, deadline))
            continue;
        valkey->doubted = false;
        pthread_mutex_unlock(&valkey->lock);
    }
    return NULL;
}

static SSL_CTX *tls_new(void) {
    SSL_CTX *tls = alloc_required(SSL_CTX_new(TLS_client_method()));
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_default_verify_paths(tls);
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
    return tls;
}

static const char *copy_if_set(const char *string) {
    return string ? alloc_string(string) : NULL;
}

struct valkey *valkey_open(const struct shared_options *options) {
    struct valkey *valkey = alloc_zeroed(1, sizeof *valkey);
    valkey->server = (struct shared_options){.host = alloc_string(options->host),
                                             .port = options->port,
                                             .user = copy_if_set(options->user),
                                             .password = copy_if_set(options->password),
                                             .database = copy_if_set(options->database)};
    valkey->tls = options->tls ? tls_new() : NULL;
    pthread_mutex_init(&valkey->lock, NULL);
    pthread_cond_init(&valkey->changed, NULL);
    if (!store_start_thread(&valkey->watcher, watch, valkey))
        alloc_required(NULL); // only a lack of memory stops a thread from starting this early
    double deadline = store_real_time() + OPEN_SECONDS;
    pthread_mutex_lock(&valkey->lock);
    while (!valkey->checked && store_wait_until(&valkey->changed, &valkey->lock, deadline))
        continue;
    pthread_mutex_unlock(&valkey->lock);
    return valkey;
}

void valkey_close(struct valkey *valkey) {
    pthread_mutex_lock(&valkey->lock);
    valkey->stop = true;
    pthread_cond_broadcast(&valkey->changed);
    pthread_mutex_unlock(&valkey->lock);
    pthread_join(valkey->watcher, NULL);
    empty_pool(valkey);
    cluster_free(&valkey->cluster);
    SSL_CTX_free(valkey->tls);
    free((char *)valkey->server.host);
    free((char *)valkey->server.user);
    free((char *)valkey->server.password);
    free((char *)valkey->server.database);
    pthread_mutex_destroy(&valkey->lock);
    pthread_cond_destroy(&valkey->changed);
    free(valkey);
}

const struct valkey_health *valkey_health(const struct valkey *valkey) {
    return &valkey->health;
}

struct session *valkey_begin(struct valkey *valkey, struct patience patience) {
    struct session *session = NULL;
    pthread_mutex_lock(&valkey->lock);
    if (valkey->health.reachable) {
        session = valkey->pool ? valkey->pool : watcher_session(valkey, &valkey->cluster);
        valkey->pool = session->next;
        session->generation = valkey->generation;
        session->patience = patience;
    }
    pthread_mutex_unlock(&valkey->lock);
    if (session)
        session_refresh(session);
    return session;
}

enum error_kind valkey_end(struct valkey *valkey, struct session *session) {
    session_wait(session, 0);
    enum error_kind failure = session->error.kind;
    pthread_mutex_lock(&valkey->lock);
    bool current = session->generation == valkey->generation;
    int pooled = 0;
    for (const struct session *idle = valkey->pool; idle; idle = idle->next)
        pooled++;
    if (failure == ERROR_INVALID && (!valkey->warned_at || clock_now() > valkey->warned_at + WARNING_SECONDS)) {
        valkey->warned_at = clock_now();
        log_line(LOG_WARNING, "the shared cache refuses a command: %s", session->error.message);
    }
    if (current && failure) {
        if (failure == ERROR_UNAVAILABLE)
            set_reachable(valkey, &session->error);
        valkey->doubted = true;
        pthread_cond_broadcast(&valkey->changed);
    } else if (current && pooled < POOL_MAX) {
        session->next = valkey->pool;
        valkey->pool = session;
        session = NULL;
    }
    pthread_mutex_unlock(&valkey->lock);
    session_free(session);
    return failure;
}
