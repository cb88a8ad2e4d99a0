// The supervisor's two threads.
#include "supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int events;
// The main thread's end of the socket for binds, and the shim's.
static int binds[2];
// The request to answer once no child is left.
static uint64_t shutdown_id;

static bool watch(int fd)
{
	return epoll_ctl(events, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN, .data.fd = fd}) == 0;
}

// The output is drained and not closed, or a server left in the background would die of SIGPIPE
// on logging its first request.
void realm_discard(int fd)
{
	bool ended = poll(&(struct pollfd){.fd = fd}, 1, 0) > 0;
	if (ended || fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || !watch(fd))
		close(fd);
}

static void drain(int fd)
{
	static char scrap[32 << 10];
	ssize_t n = read(fd, scrap, sizeof scrap);
	if (n > 0 || (n < 0 && errno == EAGAIN))
		return;
	// Remove the watch first. epoll keeps it until every copy of the descriptor is closed, and a
	// client may still hold one.
	epoll_ctl(events, EPOLL_CTL_DEL, fd, NULL);
	close(fd);
}

// Waits for commands and orphans alike. It returns true if there may be more:
// a fork storm must not keep the shim's requests waiting.
static bool reap(void)
{
	for (int n = 0; n < 256; n++) {
		int status;
		pid_t pid = waitpid(-1, &status, WNOHANG);
		if (pid < 0 && shutdown_id != 0)
			realm_reply(SHIM, (struct realm_reply){.id = shutdown_id}, NULL, 0);
		if (pid <= 0)
			return false;
		// A child that made the supervisor its tracer is reported on stopping too.
		if (!WIFSTOPPED(status))
			realm_exited(pid, status);
	}
	return true;
}

static void make_socket(struct realm_request *r)
{
	int fd = socket(r->arg, r->type | SOCK_NONBLOCK | SOCK_CLOEXEC, r->protocol);
	realm_reply(SHIM, (struct realm_reply){.id = r->id, .error = fd < 0 ? errno : 0}, &fd, fd >= 0);
	close(fd);
}

static void handle(struct message *m)
{
	switch (m->head.op) {
	case REALM_SPAWN:
		realm_start(m);
		break;
	case REALM_CONFINE:
		realm_confine(m, binds[1]);
		break;
	case REALM_COUNT:
		realm_reply(SHIM, (struct realm_reply){.id = m->head.id, .value = realm_count_processes()}, NULL, 0);
		break;
	case REALM_SOCKET:
		make_socket(&m->head);
		break;
	case REALM_SHUTDOWN:
		// An interactive shell ignores SIGTERM but not a hang-up, and a stopped
		// process acts on neither.
		realm_hang_up_terminals();
		kill(-1, SIGTERM);
		kill(-1, SIGCONT);
		shutdown_id = m->head.id;
		break;
	default:
		realm_control(&m->head);
	}
}

static void *work(void *children)
{
	int exits = signalfd(-1, children, SFD_NONBLOCK | SFD_CLOEXEC);
	realm_prepare_spawning();
	events = epoll_create1(EPOLL_CLOEXEC);
	realm_must(exits >= 0 && events >= 0 && watch(SHIM) && watch(exits), "set up the event loop");
	for (bool unreaped = false;;) {
		struct epoll_event ready[16];
		int wait_ms = realm_enforce_timeouts();
		int n = epoll_wait(events, ready, 16, unreaped ? 0 : wait_ms);
		for (int i = 0; i < n; i++) {
			if (ready[i].data.fd == SHIM) {
				struct message m;
				realm_receive(SHIM, &m);
				handle(&m);
				unreaped |= m.head.op == REALM_SHUTDOWN;
				realm_forget(&m);
			} else if (ready[i].data.fd == exits) {
				struct signalfd_siginfo info;
				unreaped |= read(exits, &info, sizeof info) > 0;
			} else {
				drain(ready[i].data.fd);
			}
		}
		unreaped = unreaped && reap();
	}
	return NULL;
}

// The main thread does nothing that a command can hold up, for two reasons. A command can stall
// the worker, by stopping a child before its exec, and the shim's exit must still be noticed.
// And the worker may be waiting for the gate while the gate waits for a bind.
void realm_serve(void)
{
	static sigset_t children;
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_SETMASK, &children, NULL);
	realm_must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, binds) == 0, "make a socket for binds");
	int scores = realm_open_score_requests();
	pthread_t worker;
	realm_must((errno = pthread_create(&worker, NULL, work, &children)) == 0, "start a thread");
	for (;;) {
		struct pollfd ready[] = {{.fd = SHIM, .events = POLLRDHUP}, {.fd = binds[0], .events = POLLIN}, {.fd = scores, .events = POLLIN}};
		poll(ready, 3, -1);
		if (ready[0].revents)
			_exit(0);
		if (ready[1].revents)
			realm_bind(binds[0]);
		if (ready[2].revents)
			realm_give_score();
	}
}
