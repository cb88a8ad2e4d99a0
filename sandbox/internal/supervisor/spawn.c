// Starting a command. This is in C because Go offers no step between fork and
// exec, and limits set afterwards would miss what the command forks first.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spawn.h"

// These go to the kernel directly: libc hides the signals that it uses itself.
static void set_action(int sig, void (*handler)(int))
{
	struct { void (*handler)(int); unsigned long rest[3]; } action = {handler};
	syscall(SYS_rt_sigaction, sig, &action, NULL, sizeof(uint64_t));
}

static uint64_t set_mask(uint64_t mask)
{
	uint64_t old;
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof mask);
	return old;
}

// Go's handlers would let a command end PID 1, and os/signal cannot catch a
// queued SIGSEGV. Go preempts with SIGURG, and an ignored SIGCHLD would lose
// exit statuses.
void realm_ignore_signals(void)
{
	for (int sig = 1; sig <= 64; sig++)
		if (sig != SIGURG)
			set_action(sig, sig == SIGCHLD ? SIG_DFL : SIG_IGN);
}

static int lower(int resource, rlim_t soft, rlim_t max)
{
	struct rlimit limit;
	if (max == 0)
		return 0;
	if (getrlimit(resource, &limit) < 0)
		return -1;
	if (limit.rlim_cur > soft)
		limit.rlim_cur = soft;
	if (limit.rlim_max > max)
		limit.rlim_max = max;
	return setrlimit(resource, &limit);
}

static int prepare(struct realm_command *c)
{
	if (setsid() < 0)
		return -1;
	for (int i = 0; i < 3; i++)
		if (dup2(c->stdio[i], i) < 0)
			return -1;
	if (c->terminal && ioctl(0, TIOCSCTTY, 0) < 0)
		return -1;
	// When memory runs out, any command goes before the supervisor. The kernel
	// keeps a vfork child's score apart from its parent's.
	int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	// A non-dumpable process's files are root's, so an engine's container with
	// another user leaves the choice to the kernel, which takes the largest.
	if (fd < 0 ? errno != EACCES : write(fd, "1000", 4) != 4)
		return -1;
	if (setrlimit(RLIMIT_NOFILE, &realm_nofile) < 0 || lower(RLIMIT_NPROC, c->max_procs, c->max_procs) < 0)
		return -1;
	umask(realm_umask);
	// Under a lower hard limit the command goes unmarked, and its changes unnamed.
	if (c->mark != 0)
		setrlimit(RLIMIT_LOCKS, &(struct rlimit){c->mark, RLIM_INFINITY});
	return lower(RLIMIT_DATA, c->soft_data, c->max_data);
}

struct job {
	struct realm_command *c;
	char **argv, **env;
};

static int child(void *arg)
{
	struct job *job = arg;
	struct realm_command *c = job->c;
	for (int sig = 1; sig <= 64; sig++)
		set_action(sig, SIG_DFL);
	c->step = REALM_SETUP;
	if (prepare(c) == 0) {
		c->step = REALM_CHDIR;
		if (chdir(c->dir) == 0) {
			c->step = REALM_EXEC;
			set_mask(0);
			// It searches the supervisor's PATH, which is the command's.
			execvpe(job->argv[0], job->argv, job->env);
		}
	}
	c->error = errno;
	_exit(127);
}

// Only one call may run at a time, since all children borrow one stack. It is
// large because execvpe copies argv there to run a script with no #! line;
// pages that are never touched cost nothing.
pid_t realm_spawn(struct realm_command *c, char **argv, char **env)
{
	static char stack[4 << 20] __attribute__((aligned(16)));
	struct job job = {c, argv, env};
	uint64_t mask = set_mask(~UINT64_C(0));
	pid_t pid = clone(child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &job);
	if (pid < 0)
		c->error = errno;
	set_mask(mask);
	return pid;
}
