// The supervisor's start-up. It applies the parts of the security profile that libcontainer has not.
#include "supervisor.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void map_id(const char *path, const char *inside)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	realm_must(fd >= 0 && dprintf(fd, "%s 0 1\n", inside) > 0, path);
	close(fd);
}

// Enters a nested user namespace in which the process has uid and gid, and drops every
// capability. libcontainer needs uid 0 to be mapped, but programs act differently as root. The
// nested namespace owns none of the container's other namespaces, so even a capability in it
// would give no power over them.
static void become(const char *uid, const char *gid)
{
	realm_must(unshare(CLONE_NEWUSER) == 0, "nest a user namespace");
	int fd = open("/proc/self/setgroups", O_WRONLY | O_CLOEXEC);
	realm_must(fd >= 0 && write(fd, "deny", 4) == 4, "deny setgroups");
	close(fd);
	map_id("/proc/self/uid_map", uid);
	map_id("/proc/self/gid_map", gid);

	for (int cap = 0; prctl(PR_CAPBSET_READ, cap) >= 0; cap++)
		realm_must(prctl(PR_CAPBSET_DROP, cap) == 0, "drop the bounding set");
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct none[2] = {0};
	realm_must(syscall(SYS_capset, &header, none) == 0, "drop capabilities");
}

// The profile's filter denies new namespaces, so it comes after become. No
// command exists yet, and the shim starts none unless the kernel shows the filter.
static void load_filter(void)
{
	struct message m;
	realm_receive(SHIM, &m);
	struct sock_fprog program = {.len = m.head.size / sizeof(struct sock_filter), .filter = (void *)m.body};
	errno = EPROTO;
	// Without SPEC_ALLOW, a filter turns on a slow speculation mitigation before Linux 5.16.
	realm_must(m.head.op == REALM_FILTER && syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) == 0,
		   "load the seccomp filter");
	realm_forget(&m);
}

// The arguments are: supervise [UID GID].
__attribute__((constructor)) static void enter(int argc, char **argv)
{
	if (argc < 2 || strcmp(argv[1], "supervise") != 0)
		return;
	realm_must(fcntl(SHIM, F_SETFD, FD_CLOEXEC) == 0, "find the shim's socket");
	// An engine's container has its user and its filter from libcontainer.
	if (argc == 4) {
		become(argv[2], argv[3]);
		load_filter();
	}
	// Keeps commands, which have the same uid, out of the supervisor's memory and descriptors.
	realm_must(prctl(PR_SET_DUMPABLE, 0) == 0, "become non-dumpable");
	// Needed in an engine's container, where the supervisor is not PID 1 and would not get its
	// commands' orphans.
	realm_must(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0, "adopt orphans");
	realm_serve();
}
