// Finding processes through /proc.
#include "supervisor.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Returns the next process other than the supervisor, or 0.
static pid_t next_process(DIR *proc)
{
	for (struct dirent *entry; proc && (entry = readdir(proc));) {
		pid_t pid = atoi(entry->d_name);
		if (pid > 0 && pid != getpid())
			return pid;
	}
	return 0;
}

int realm_count_processes(void)
{
	int count = 0;
	DIR *proc = opendir("/proc");
	while (next_process(proc))
		count++;
	if (proc)
		closedir(proc);
	return count;
}

static bool read_family(pid_t pid, pid_t *parent, pid_t *session)
{
	char path[32], stat[256];
	snprintf(path, sizeof path, "/proc/%d/stat", pid);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t n = read(fd, stat, sizeof stat - 1);
	close(fd);
	stat[n > 0 ? n : 0] = 0;
	// The name, in parentheses, may itself hold any character.
	char *after_name = strrchr(stat, ')');
	return after_name && sscanf(after_name, ") %*c %d %*d %d", parent, session) == 2;
}

// One bit for each pid that the kernel can give out. Only touched pages cost memory.
#define PID_LIMIT (1 << 22)
static unsigned char doomed[PID_LIMIT / 8];

static bool is_doomed(pid_t pid)
{
	return pid > 0 && pid < PID_LIMIT && doomed[pid / 8] >> pid % 8 & 1;
}

// Ends a session and whatever still descends from it. All are stopped before
// any is killed: a killed parent would hand its children to PID 1, and a
// running one could fork faster than /proc is read.
void realm_kill_tree(pid_t session)
{
	kill(-session, SIGSTOP);
	pid_t lowest = PID_LIMIT, highest = 0;
	DIR *proc = opendir("/proc");
	// A stopped process cannot fork, so the rounds end by themselves. The bound is for a process
	// outside the tree that keeps sending SIGCONT.
	for (int round = 0, grew = proc != NULL; grew && round < 100; round++) {
		grew = false;
		rewinddir(proc);
		for (pid_t pid, parent, its_session; (pid = next_process(proc));) {
			if (pid >= PID_LIMIT || is_doomed(pid) || !read_family(pid, &parent, &its_session))
				continue;
			if (its_session == session || is_doomed(parent)) {
				doomed[pid / 8] |= 1 << pid % 8;
				lowest = pid < lowest ? pid : lowest;
				highest = pid > highest ? pid : highest;
				grew = true;
				kill(pid, SIGSTOP);
			}
		}
	}
	if (proc)
		closedir(proc);
	kill(-session, SIGKILL);
	for (pid_t pid = lowest; pid <= highest; pid++) {
		if (is_doomed(pid)) {
			doomed[pid / 8] &= ~(1 << pid % 8);
			kill(pid, SIGKILL);
		}
	}
}
