// The handler may run on any thread, so it wakes the waiter through a pipe, which stays open until the process ends.
#include "cli/stop.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static atomic_bool requested;
static int wake[2];

static void on_signal(int number) {
    (void)number;
    int saved = errno;
    if (!atomic_exchange(&requested, true) && write(wake[1], "", 1) != 1)
        _exit(1); // nothing else could wake the waiter
    errno = saved;
}

const atomic_bool *stop_on_signals(struct error *error) {
    if (pipe(wake) != 0) {
        fail(error, ERROR_INTERNAL, "cannot make a pipe: %s", strerror(errno));
        return NULL;
    }
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    action.sa_flags |= SA_RESETHAND;
    sigaction(SIGINT, &action, NULL);
    return &requested;
}

void stop_wait(void) {
    while (!requested) // not read(), during which TSan holds signals back
        poll(&(struct pollfd){.fd = wake[0], .events = POLLIN}, 1, -1);
}
