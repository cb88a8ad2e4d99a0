// Starting a command. Its limits are set between fork and exec: set afterwards,
// they would miss what the command forks first.
#include "supervisor.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// The descriptor limit and umask that the supervisor started with, which commands inherit.
static struct rlimit nofile;
static mode_t user_umask;

// This goes to the kernel directly: libc hides the signals that it uses itself.
static void set_action(int sig, void (*handler)(int))
{
	struct { void (*handler)(int); unsigned long rest[3]; } action = {handler};
	if (sig != SIGKILL && sig != SIGSTOP)
		syscall(SYS_rt_sigaction, sig, &action, NULL, sizeof(uint64_t));
}

void realm_prepare_spawning(void)
{
	realm_must(getrlimit(RLIMIT_NOFILE, &nofile) == 0, "read the descriptor limit");
	// The supervisor holds two descriptors for each command.
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){nofile.rlim_max, nofile.rlim_max});
	umask(user_umask = umask(0));
	// A command could otherwise end a supervisor that is not PID 1. An ignored
	// SIGCHLD would lose exit statuses.
	for (int sig = 1; sig <= 64; sig++)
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

static int prepare(struct realm_job *job)
{
	const struct realm_request *r = job->request;
	if (!realm_ask_for_score() || setsid() < 0)
		return -1;
	for (int i = 0; i < 3; i++)
		if (dup2(job->stdio[i], i) < 0)
			return -1;
	if (r->terminal && ioctl(0, TIOCSCTTY, 0) < 0)
		return -1;
	if (setrlimit(RLIMIT_NOFILE, &nofile) < 0 || lower(RLIMIT_NPROC, r->max_procs, r->max_procs) < 0)
		return -1;
	umask(user_umask);
	// This fails if the hard limit is not unlimited. The command then runs without a mark, and
	// its changes are not attributed to its call.
	if (r->mark != 0)
		setrlimit(RLIMIT_LOCKS, &(struct rlimit){r->mark, RLIM_INFINITY});
	return lower(RLIMIT_DATA, r->soft_data, r->max_data);
}

static int child(void *arg)
{
	struct realm_job *job = arg;
	bool ready = prepare(job) == 0;
	// Ignored and blocked signals are inherited.
	for (int sig = 1; sig <= 64; sig++)
		set_action(sig, SIG_DFL);
	sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
	if (ready && realm_await_score()) {
		job->step = REALM_CHDIR;
		if (chdir(job->dir) == 0) {
			job->step = REALM_EXEC;
			execvp(job->argv[0], job->argv);
		}
	}
	job->error = errno;
	_exit(127);
}

// All children borrow one stack. It is large because execvp copies argv there
// to run a script with no #! line; pages that are never touched cost nothing.
pid_t realm_spawn(struct realm_job *job)
{
	static char stack[4 << 20] __attribute__((aligned(16)));
	// The child searches this PATH. No other thread reads the variables.
	environ = job->env;
	pid_t pid = clone(child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, job);
	environ = NULL;
	if (pid < 0)
		job->error = errno;
	return pid;
}
