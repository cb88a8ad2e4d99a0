// The supervisor's first steps. They are in C because a process can enter a
// user namespace only while it has one thread, which is before Go starts.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spawn.h"

struct rlimit realm_nofile;
mode_t realm_umask;

static void must(int ok, const char *what)
{
	if (!ok) {
		fprintf(stderr, "supervisor: %s: %s\n", what, strerror(errno));
		_exit(1);
	}
}

static void map_id(const char *path, const char *inside)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	must(fd >= 0 && dprintf(fd, "%s 0 1\n", inside) > 0, path);
	close(fd);
}

// libcontainer needs uid 0 to be mapped, but programs act differently as root.
// The nested namespace owns none of the others, so it also puts the workload
// one step further from any capability over them.
static void become(const char *uid, const char *gid)
{
	must(unshare(CLONE_NEWUSER) == 0, "nest a user namespace");
	int fd = open("/proc/self/setgroups", O_WRONLY | O_CLOEXEC);
	must(fd >= 0 && write(fd, "deny", 4) == 4, "deny setgroups");
	close(fd);
	map_id("/proc/self/uid_map", uid);
	map_id("/proc/self/gid_map", gid);

	for (int cap = 0; prctl(PR_CAPBSET_READ, cap) >= 0; cap++)
		must(prctl(PR_CAPBSET_DROP, cap) == 0, "drop the bounding set");
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct none[2] = {0};
	must(syscall(SYS_capset, &header, none) == 0, "drop capabilities");

	// The container's own filter has already killed any other architecture.
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unshare, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {.len = sizeof code / sizeof *code, .filter = code};
	must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0, "deny further namespaces");
}

// The arguments are: supervise [UID GID].
__attribute__((constructor)) static void enter(int argc, char **argv)
{
	if (argc < 2 || strcmp(argv[1], "supervise") != 0)
		return;
	if (argc == 4)
		become(argv[2], argv[3]);
	// Keeps commands, which have the same uid, out of its memory and descriptors.
	must(prctl(PR_SET_DUMPABLE, 0) == 0, "become non-dumpable");
	// Go raises this limit for itself; commands get the user's.
	must(getrlimit(RLIMIT_NOFILE, &realm_nofile) == 0, "read the descriptor limit");
	// The supervisor changes its own for each bind that it makes for the gate.
	umask(realm_umask = umask(0));
}
