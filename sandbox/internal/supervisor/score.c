// When memory runs out, any command must go before the supervisor, so each gets
// the highest OOM score before its exec. A new child could write that itself,
// but its open would wait for the write gate. So it asks the main thread, which
// is not behind the gate, and meanwhile goes on preparing. The child still shares
// the supervisor's memory; the kernel keeps a vfork child's score apart.
#include "supervisor.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static int requests[2];
// served is the last pid whose request was handled. failure is the errno of that request, or 0,
// and is set before served.
static atomic_int served, failure;

int realm_open_score_requests(void)
{
	realm_must(pipe2(requests, O_CLOEXEC) == 0, "make a pipe");
	return requests[0];
}

bool realm_ask_for_score(void)
{
	pid_t self = getpid();
	served = 0;
	return write(requests[1], &self, sizeof self) == sizeof self;
}

bool realm_await_score(void)
{
	// served may show another pid first: that of an earlier child, which was killed while it waited.
	for (int self = getpid(), seen; (seen = served) != self;)
		syscall(SYS_futex, &served, FUTEX_WAIT_PRIVATE, seen, NULL);
	return (errno = failure) == 0;
}

void realm_give_score(void)
{
	pid_t pid;
	realm_must(read(requests[0], &pid, sizeof pid) == sizeof pid, "read a pid");
	char path[40];
	snprintf(path, sizeof path, "/proc/%d/oom_score_adj", pid);
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	// EACCES is no failure. The child is still non-dumpable, so its files in /proc are root's,
	// and an engine's container that runs as another user cannot open them. The OOM killer then
	// picks by size alone.
	failure = (fd < 0 ? errno == EACCES : write(fd, "1000", 4) >= 0) ? 0 : errno;
	served = pid;
	syscall(SYS_futex, &served, FUTEX_WAKE_PRIVATE, 1);
	close(fd);
}
