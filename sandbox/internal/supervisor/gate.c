// The supervisor's part in the write gate.
#include "supervisor.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

// Older kernel headers lack these names. WAIT_KILLABLE_RECV lets only SIGKILL interrupt a call
// that the gate has received: the gate may have made the change by then, and a restarted call
// would make it twice. RESTART_BEFORE_RECV restarts a call that a signal interrupts before the
// gate has received it, which would otherwise fail with EINTR.
#define WAIT_KILLABLE_RECV 32
#define RESTART_BEFORE_RECV 64
#define LANDLOCK_RESTRICT_SELF 446

// Confines the calling thread, which is the one that starts commands. All
// commands so share one Landlock domain, without which they could not trace each other.
void realm_confine(struct message *m, int binds)
{
	struct sock_fprog program = {.len = m->head.size / sizeof(struct sock_filter), .filter = (void *)m->body};
	const int needed = SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE_RECV;
	// Load the filter before Landlock: a host is more likely to refuse the listener, and at this
	// point nothing has changed.
	int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, needed | RESTART_BEFORE_RECV, &program);
	if (listener < 0 && errno == EINVAL)
		listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, needed, &program);
	if (listener < 0) {
		realm_reply(SHIM, (struct realm_reply){.id = m->head.id, .error = errno}, NULL, 0);
		return;
	}
	// The filter cannot be taken back, so there is no going on without Landlock.
	realm_must(m->fd_count == 1 && syscall(LANDLOCK_RESTRICT_SELF, m->fds[0], 0) == 0, "apply Landlock");
	realm_reply(SHIM, (struct realm_reply){.id = m->head.id}, (int[]){listener, binds}, 2);
	close(listener);
}

// Runs on the main thread, which is not confined. It changes the whole process's working folder
// and umask. That is safe because each command sets its own before its exec.
void realm_bind(int binds)
{
	struct message m;
	realm_receive(binds, &m);
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	memcpy(address.sun_path, m.body, m.head.size < sizeof address.sun_path ? m.head.size : sizeof address.sun_path);
	umask(m.head.arg);
	errno = EBADF;
	bool bound = m.fd_count == 2 && fchdir(m.fds[1]) == 0 && bind(m.fds[0], (void *)&address, sizeof address) == 0;
	struct realm_reply reply = {.id = m.head.id, .error = bound ? 0 : errno};
	realm_must(chdir("/") == 0, "leave a socket's folder");
	realm_forget(&m);
	realm_reply(binds, reply, NULL, 0);
}
