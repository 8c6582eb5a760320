#include "explain/accounts.h"

#include <stdlib.h>
#include <time.h>

#include "base/log.h"
#include "base/memory.h"

// Returns what recurrences_add does.
static int totals_add(struct totals *totals, const struct verdict *verdict) {
    totals->requests[verdict->reason]++;
    totals->lost_tokens[verdict->reason] += (uint64_t)verdict->lost;
    totals->lost_seconds[verdict->reason] += verdict->lost_seconds;
    totals->hits[verdict->tier] += verdict->reason == REASON_HIT;
    totals->served_tokens[verdict->tier] += (uint64_t)verdict->cached;
    totals->read_tokens += (uint64_t)verdict->read;
    totals->saved_seconds += verdict->saved_seconds;
    return recurrences_add(&totals->recurrences, verdict);
}

// The tenant's place, or else the first empty one, or else the last.
static int place_of(const struct accounts *accounts, const struct tenant *tenant) {
    int place = 0;
    while (place < ACCOUNTS_MAX - 1 && accounts->tenants[place] &&
           !tenant_equal(&accounts->tenants[place]->tenant, tenant))
        place++;
    return place;
}

const struct account *accounts_find(const struct accounts *accounts, const struct tenant *tenant) {
    const struct account *account = accounts->tenants[place_of(accounts, tenant)];
    return account && tenant_equal(&account->tenant, tenant) ? account : NULL;
}

static struct account *open_account(struct accounts *accounts, const struct tenant *tenant) {
    int place = place_of(accounts, tenant);
    struct account *account = accounts->tenants[place];
    if (!account || !tenant_equal(&account->tenant, tenant)) {
        free(account);
        account = alloc_zeroed(1, sizeof *account);
        account->tenant = *tenant;
    }
    for (; place > 0; place--)
        accounts->tenants[place] = accounts->tenants[place - 1];
    return accounts->tenants[0] = account;
}

void accounts_add(struct accounts *accounts, const struct tenant *tenant, const struct verdict *verdict) {
    struct account *account = open_account(accounts, tenant);
    totals_add(&account->totals, verdict);
    if (reason_is_miss(verdict->reason))
        account->misses[account->miss_count++ % MISSES_KEPT] = (struct miss){*verdict, time(NULL)};
    int due = totals_add(&accounts->all, verdict);
    struct buffer advice = {0};
    if (due >= 0 && advice_write(&accounts->all.recurrences, due, &advice))
        log_line(LOG_WARNING, "%s", advice.data);
    buffer_free(&advice);
}

void accounts_free(struct accounts *accounts) {
    for (int i = 0; i < ACCOUNTS_MAX; i++)
        free(accounts->tenants[i]);
}
