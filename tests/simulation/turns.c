#include "simulation/turns.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "simulation/random.h"
#include "store/threads.h"

static const double EPOCH = 1e9;
static const double TICK_SECONDS = 1e-6; // a read must take some time to have a speed

// Owned by its thread.
struct player {
    struct player *next;
    void *(*run)(void *);
    void *argument;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // guards the next three
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct player *players, *playing;
static bool suspended;
static _Thread_local struct player *self; // NULL on the simulation's thread
static _Thread_local int ticks;

// Needs the lock.
static void await_turn(void) {
    while (playing != self && !suspended)
        pthread_cond_wait(&changed, &lock);
}

// Needs the lock. NULL is the simulation's thread.
static void pass_turn(struct player *player) {
    playing = player;
    pthread_cond_broadcast(&changed);
}

static void *play(void *player) {
    self = player;
    pthread_mutex_lock(&lock);
    await_turn();
    pthread_mutex_unlock(&lock);
    self->run(self->argument);
    pthread_mutex_lock(&lock);
    struct player **link = &players;
    while (*link != self)
        link = &(*link)->next;
    *link = self->next;
    pass_turn(NULL);
    pthread_mutex_unlock(&lock);
    free(player);
    return NULL;
}

bool store_start_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
    pthread_mutex_lock(&lock);
    suspended = false;
    players = alloc_copy(&(struct player){players, run, argument}, sizeof *players);
    if (pthread_create(thread, NULL, play, players) != 0)
        abort();
    pthread_mutex_unlock(&lock);
    return true;
}

void turns_give(uint64_t *random) {
    pthread_mutex_lock(&lock);
    struct player *order[64];
    int count = 0;
    for (struct player *player = players; player && count < (int)COUNT_OF(order); player = player->next)
        order[count++] = player;
    while (count) {
        int chosen = random_below(random, count);
        pass_turn(order[chosen]);
        order[chosen] = order[--count];
        await_turn();
    }
    pthread_mutex_unlock(&lock);
}

void turns_suspend(void) {
    pthread_mutex_lock(&lock);
    suspended = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

double store_real_time(void) {
    return EPOCH + clock_now() + (self ? ++ticks * TICK_SECONDS : 0);
}

// Every wait ends as if woken without cause, so its caller looks again.
bool store_wait_until(pthread_cond_t *condition, pthread_mutex_t *held, double deadline) {
    (void)condition, (void)deadline;
    pthread_mutex_unlock(held);
    if (self) {
        pthread_mutex_lock(&lock);
        pass_turn(NULL);
        await_turn();
        pthread_mutex_unlock(&lock);
    } else {
        turns_give(&(uint64_t){0});
    }
    pthread_mutex_lock(held);
    return true;
}
