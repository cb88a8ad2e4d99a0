// probe NAME makes one kernel call that the profile denies, on this process's
// own files, and exits 0 if it worked.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static long attempt(const char *name)
{
	if (!strcmp(name, "unshare"))
		return unshare(CLONE_NEWUSER);
	if (!strcmp(name, "clone")) {
		long pid = syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
		if (pid == 0)
			_exit(0);
		return pid;
	}
	if (!strcmp(name, "prlimit")) {
		struct rlimit none = {0, 0};
		pid_t child = fork();
		if (child == 0)
			pause();
		long result = prlimit(child, RLIMIT_CORE, &none, NULL);
		kill(child, SIGKILL);
		return result;
	}
	if (!strcmp(name, "chmod-setuid"))
		return fchmod(creat("made", 0755), 04755);
	if (!strcmp(name, "chmod-setgid"))
		return fchmod(creat("made", 0755), 02755);
	if (!strcmp(name, "open-setuid"))
		return open("opened", O_CREAT | O_WRONLY, 04755);
	if (!strcmp(name, "mknod-setuid"))
		return mknod("node", S_IFREG | 04755, 0);
	if (!strcmp(name, "openat2-setuid")) {
		struct open_how how = {.flags = O_CREAT | O_WRONLY, .mode = 04755};
		return syscall(SYS_openat2, AT_FDCWD, "opened2", &how, sizeof how);
	}
	fprintf(stderr, "unknown probe\n");
	_exit(125);
}

int main(int argc, char **argv)
{
	if (argc == 2 && attempt(argv[1]) >= 0)
		return 0;
	perror(argv[argc - 1]);
	return 1;
}
