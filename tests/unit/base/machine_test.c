// The limits that a made-up /proc and /sys describe.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/machine.h"
#include "base/path.h"

static void this_machine_has_cores_and_memory(void **state) {
    (void)state;
    assert_in_range(machine_cores(), 1, 4096);
    assert_in_range(machine_free_memory(), 1 << 20, (uint64_t)1 << 46);
}

#ifdef __linux__
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static char root[32];

static void put(const char *name, const char *contents) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(contents, file);
    fclose(file);
}

static int make_root(void **state) {
    (void)state;
    snprintf(root, sizeof root, "/tmp/reprise-machine-XXXXXX");
    assert_non_null(mkdtemp(root));
    put("proc/meminfo", "MemTotal:  9000 kB\nMemFree:  10 kB\nMemAvailable:    1000 kB\n");
    return 0;
}

static int remove_root(void **state) {
    (void)state;
    return path_remove_folder(root);
}

static void mapped_weights_are_not_free(void **state) {
    (void)state;
    assert_int_equal(machine_free_memory_under(root), 1000 * 1024);
    put("proc/self/status", "RssAnon:\t 7 kB\nRssFile:\t 300 kB\n");
    assert_int_equal(machine_free_memory_under(root), 700 * 1024);
}

static void the_tightest_ancestor_limits_memory_in_v2(void **state) {
    (void)state;
    put("proc/self/cgroup", "0::/a/b\n");
    put("sys/fs/cgroup/a/b/memory.max", "max\n");
    assert_int_equal(machine_free_memory_under(root), 1000 * 1024);
    put("sys/fs/cgroup/a/memory.max", "5000\n");
    put("sys/fs/cgroup/a/memory.current", "3000\n");
    put("sys/fs/cgroup/a/memory.stat", "anon 1\ninactive_file 700\nactive_file 300\n");
    assert_int_equal(machine_free_memory_under(root), 3000);
    put("sys/fs/cgroup/a/memory.high", "1500\n");
    assert_int_equal(machine_free_memory_under(root), 0);
}

static void a_container_sees_its_v1_group_at_the_top(void **state) {
    (void)state;
    put("proc/self/cgroup", "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n0::/\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(machine_free_memory_under(root), 1000 * 1024);
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
    put("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n");
    put("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500\n");
    assert_int_equal(machine_free_memory_under(root), 2500);
}

static int allowed_cpus(void) {
    cpu_set_t allowed;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    return CPU_COUNT(&allowed);
}

static void quotas_limit_cores(void **state) {
    (void)state;
    put("proc/self/cgroup", "5:cpu,cpuacct:/\n0::/\n");
    put("sys/fs/cgroup/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(machine_cores_under(root), allowed_cpus());
    put("sys/fs/cgroup/cpu.max", "150000 100000\n");
    assert_int_equal(machine_cores_under(root), 1);
    put("sys/fs/cgroup/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(machine_cores_under(root), 1);
}

static void threads_of_one_core_count_once(void **state) {
    (void)state;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        char name[96];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
        put(name, "0-1023\n");
    }
    assert_int_equal(machine_cores_under(root), 1);
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(this_machine_has_cores_and_memory),
#ifdef __linux__
        cmocka_unit_test_setup_teardown(mapped_weights_are_not_free, make_root, remove_root),
        cmocka_unit_test_setup_teardown(the_tightest_ancestor_limits_memory_in_v2, make_root, remove_root),
        cmocka_unit_test_setup_teardown(a_container_sees_its_v1_group_at_the_top, make_root, remove_root),
        cmocka_unit_test_setup_teardown(quotas_limit_cores, make_root, remove_root),
        cmocka_unit_test_setup_teardown(threads_of_one_core_count_once, make_root, remove_root),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
