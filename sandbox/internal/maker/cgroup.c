// The maker's second step moves it into the cgroup that it is in already, which
// changes nothing. The kernel makes any such move wait for an RCU grace period, 10
// to 20 ms, unless there was one just before. So the wait is spent while Go and the
// shim start, and the move is repeated until libcontainer has made its own.
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// Each move holds up every fork on the host for microseconds, so they are few.
#define MOVES 10
#define PAUSE_MICROSECONDS 3000

// Names the list of this process's pids cgroup, or on cgroup v2 of its only one.
static bool find_own(char procs[PATH_MAX])
{
	FILE *list = fopen("/proc/self/cgroup", "re");
	char line[PATH_MAX / 2], path[sizeof line];
	bool found = false;
	while (list && !found && fgets(line, sizeof line, list)) {
		// The line of v2 comes last.
		bool v1 = sscanf(line, "%*d:pids:%[^\n]", path) == 1;
		if ((found = v1 || sscanf(line, "0::%[^\n]", path) == 1))
			snprintf(procs, PATH_MAX, "/sys/fs/cgroup%s%s/cgroup.procs", v1 ? "/pids" : "", path);
	}
	if (list)
		fclose(list);
	return found;
}

// In a container, the path may be the host's name for another cgroup.
static bool is_member(const char *procs)
{
	FILE *list = fopen(procs, "re");
	int pid = 0;
	while (list && pid != getpid() && fscanf(list, "%d", &pid) == 1)
		;
	if (list)
		fclose(list);
	return pid == getpid();
}

static void *move(void *descriptor)
{
	int fd = (intptr_t)descriptor;
	for (int i = 0; i < MOVES && write(fd, "0", 1) == 1; i++)
		usleep(PAUSE_MICROSECONDS);
	close(fd);
	return NULL;
}

// It runs after seal.c's, whose exec would wait for the thread.
__attribute__((constructor(102))) static void warm_cgroup_lock(int argc, char **argv)
{
	char procs[PATH_MAX];
	if (argc < 2 || strcmp(argv[1], "make") != 0 || !find_own(procs))
		return;
	int fd = open(procs, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		return;
	// Signals are for Go's threads.
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_t thread;
	if (!is_member(procs) || pthread_create(&thread, NULL, move, (void *)(intptr_t)fd) != 0)
		close(fd);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}
