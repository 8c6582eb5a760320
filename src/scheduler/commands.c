// Work that another thread needs done on the scheduler's, and waits for.
#include "scheduler/internal.h"

// It lives on the stack of the thread that waits for it.
struct command {
    struct command *next; // under the lock
    command_run *run;
    struct slot *slot; // NULL if the command only looks
    void *context;
    struct error *error;
    bool done; // under the lock
    bool succeeded;
};

static bool refuse(struct error *error) {
    return fail(error, ERROR_UNAVAILABLE, "the server is shutting down");
}

// Takes the oldest command whose slot is free out of the list.
static struct command *next_command(struct scheduler *scheduler, bool stopping) {
    pthread_mutex_lock(&scheduler->lock);
    struct command **oldest = NULL;
    for (struct command **link = &scheduler->commands; *link; link = &(*link)->next) {
        const struct task *task = (*link)->slot ? (*link)->slot->task : NULL;
        if (stopping || !task || task->warming)
            oldest = link;
    }
    struct command *command = oldest ? *oldest : NULL;
    if (command)
        *oldest = command->next;
    pthread_mutex_unlock(&scheduler->lock);
    return command;
}

void commands_run(struct scheduler *scheduler, bool stopping) {
    for (struct command *command; (command = next_command(scheduler, stopping));) {
        if (command->slot)
            warm_yield(scheduler);
        command->succeeded = stopping ? refuse(command->error)
                                      : command->run(scheduler, command->slot, command->context, command->error);
        pthread_mutex_lock(&scheduler->lock);
        command->done = true;
        pthread_cond_broadcast(&scheduler->command_done);
        pthread_mutex_unlock(&scheduler->lock);
    }
}

bool command_await(struct scheduler *scheduler, struct slot *slot, command_run *run, void *context,
                   struct error *error) {
    struct command command = {.run = run, .slot = slot, .context = context, .error = error};
    pthread_mutex_lock(&scheduler->lock);
    bool queued = !scheduler->stopping;
    if (queued) {
        command.next = scheduler->commands;
        scheduler->commands = &command;
        scheduler->woken = true;
        pthread_cond_signal(&scheduler->wake);
    }
    while (queued && !command.done)
        pthread_cond_wait(&scheduler->command_done, &scheduler->lock);
    pthread_mutex_unlock(&scheduler->lock);
    // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): it left the list before it was marked done
    return queued ? command.succeeded : refuse(error);
}
