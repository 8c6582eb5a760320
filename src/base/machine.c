// Reads the machine's limits afresh on each call. A limit that cannot be read is no limit.
#include "base/machine.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

#ifdef __APPLE__
#include <mach/mach.h>
#include <sys/sysctl.h>

int machine_cores(void) {
    int cores = 1;
    size_t size = sizeof cores;
    // Level 0 is the performance cores; efficiency cores would hold the others back at each barrier.
    if (sysctlbyname("hw.perflevel0.physicalcpu", &cores, &size, NULL, 0) != 0)
        sysctlbyname("hw.physicalcpu", &cores, &size, NULL, 0);
    return cores;
}

uint64_t machine_free_memory(void) {
    vm_statistics64_data_t pages = {0};
    mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
    host_statistics64(mach_host_self(), HOST_VM_INFO64, (host_info64_t)&pages, &count);
    return ((uint64_t)pages.free_count + pages.inactive_count + pages.purgeable_count) * (uint64_t)getpagesize();
}

#else
#include <sched.h>

#define NO_LIMIT UINT64_MAX

// The number that follows `label` at the start of a line of FOLDER/NAME, or `otherwise`.
static uint64_t read_number(const char *folder, const char *name, const char *label, uint64_t otherwise) {
    char path[PATH_MAX + NAME_MAX], line[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    if (!file)
        return otherwise;
    uint64_t result = otherwise;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) != 0)
            continue;
        char *end, *start = line + strlen(label);
        long long number = strtoll(start, &end, 10);
        if (end != start && number >= 0) // "max" and -1 mean no limit
            result = (uint64_t)number;
        break;
    }
    fclose(file);
    return result;
}

static uint64_t minus(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

// File pages count as use, but the kernel gives them back on demand.
static uint64_t memory_left_v2(const char *group) {
    uint64_t limit =
        MIN(read_number(group, "memory.max", "", NO_LIMIT), read_number(group, "memory.high", "", NO_LIMIT));
    uint64_t files =
        read_number(group, "memory.stat", "active_file ", 0) + read_number(group, "memory.stat", "inactive_file ", 0);
    return minus(limit, minus(read_number(group, "memory.current", "", 0), files));
}

static uint64_t memory_left_v1(const char *group) {
    uint64_t limit = read_number(group, "memory.limit_in_bytes", "", NO_LIMIT);
    uint64_t files = read_number(group, "memory.stat", "total_active_file ", 0) +
                     read_number(group, "memory.stat", "total_inactive_file ", 0);
    return minus(limit, minus(read_number(group, "memory.usage_in_bytes", "", 0), files));
}

// Rounded down: a thread that the quota throttles stalls all the others.
static uint64_t cores_of_quota(uint64_t quota, uint64_t period) {
    return quota == NO_LIMIT || !period ? NO_LIMIT : quota / period;
}

static uint64_t cores_v2(const char *group) {
    uint64_t quota = read_number(group, "cpu.max", "", NO_LIMIT);
    char label[32]; // the file holds "QUOTA PERIOD"
    snprintf(label, sizeof label, "%llu ", (unsigned long long)quota);
    return cores_of_quota(quota, read_number(group, "cpu.max", label, 0));
}

static uint64_t cores_v1(const char *group) {
    return cores_of_quota(read_number(group, "cpu.cfs_quota_us", "", NO_LIMIT),
                          read_number(group, "cpu.cfs_period_us", "", 0));
}

typedef uint64_t group_reader(const char *group);

// The least over a group and its ancestors. In a container the group's own folder may be mounted as the top one.
static uint64_t least_upwards(const char *root, const char *hierarchy, char *group, group_reader *reader) {
    uint64_t least = NO_LIMIT;
    for (;;) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, hierarchy, group);
        uint64_t limit = reader(folder);
        least = MIN(least, limit);
        char *slash = strrchr(group, '/');
        if (!slash)
            return least;
        *slash = '\0';
    }
}

static bool names_controller(char *list, const char *controller) {
    for (char *name; (name = strsep(&list, ","));)
        if (strcmp(name, controller) == 0)
            return true;
    return false;
}

static uint64_t cgroup_limit(const char *root, const char *controller, group_reader *v1, group_reader *v2) {
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "r");
    if (!file)
        return NO_LIMIT;
    uint64_t least = NO_LIMIT;
    while (fgets(line, sizeof line, file)) { // ID:CONTROLLERS:GROUP, with no controllers in v2
        line[strcspn(line, "\n")] = '\0';
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (!group)
            continue;
        uint64_t limit = !*controllers                               ? least_upwards(root, "", group, v2)
                         : names_controller(controllers, controller) ? least_upwards(root, controller, group, v1)
                                                                     : NO_LIMIT;
        least = MIN(least, limit);
    }
    fclose(file);
    return least;
}

uint64_t machine_free_memory_under(const char *root) {
    uint64_t available = read_number(root, "proc/meminfo", "MemAvailable:", 0) * 1024;
    uint64_t allowed = cgroup_limit(root, "memory", memory_left_v1, memory_left_v2);
    return minus(MIN(available, allowed), read_number(root, "proc/self/status", "RssFile:", 0) * 1024);
}

int machine_cores_under(const char *root) {
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        memset(&allowed, 0xff, sizeof allowed); // it fails on machines with more CPUs than a set holds
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        char siblings[96]; // its first number stands for the core
        snprintf(siblings, sizeof siblings, "sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
        CPU_SET(read_number(root, siblings, "", (uint64_t)cpu), &cores);
    }
    uint64_t quota = cgroup_limit(root, "cpu", cores_v1, cores_v2);
    return (int)MAX(1, MIN((uint64_t)CPU_COUNT(&cores), quota));
}

int machine_cores(void) {
    return machine_cores_under("");
}

uint64_t machine_free_memory(void) {
    return machine_free_memory_under("");
}
#endif
