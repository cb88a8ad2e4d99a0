// What the supervisor's files share. Its main thread only watches the shim, binds
// sockets and sets OOM scores. All else is done by the worker thread, so nothing is locked.
#define _GNU_SOURCE
#include <errno.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "protocol.h"

// The socket to the shim.
#define SHIM 3

// message.c

struct message {
	struct realm_request head;
	// head.size bytes, and then a NUL.
	char *body;
	int fds[REALM_MAX_FILES], fd_count;
};

// Ends the supervisor, and with it the container, unless ok.
void realm_must(bool ok, const char *what);
// Exits if the shim has gone.
void realm_receive(int socket, struct message *m);
void realm_forget(struct message *m);
// The caller keeps its descriptors.
void realm_reply(int socket, struct realm_reply reply, const int *fds, int count);

// serve.c

// Never returns.
void realm_serve(void);
// Reads an output and drops it, for as long as any process can write to it.
void realm_discard(int fd);

// command.c

void realm_start(struct message *m);
void realm_control(struct realm_request *r);
void realm_exited(pid_t pid, int status);
void realm_hang_up_terminals(void);
// Kills the commands that are past their deadline. Returns the milliseconds until the next deadline, or -1.
int realm_enforce_timeouts(void);

// spawn.c

enum realm_step { REALM_SETUP, REALM_CHDIR, REALM_EXEC };

struct realm_job {
	const struct realm_request *request;
	const char *dir;
	char **argv, **env;
	int stdio[3];

	// Set if the command did not start: the errno, and the step that failed.
	int error;
	enum realm_step step;
};

// Saves the descriptor limit and umask that commands must inherit, and then ignores every signal but SIGCHLD.
void realm_prepare_spawning(void);
// A child that fails to start still exists until it is waited for.
pid_t realm_spawn(struct realm_job *job);

// score.c

// The main thread calls realm_give_score whenever this descriptor can be read.
int realm_open_score_requests(void);
void realm_give_score(void);
// A new child calls these two before its exec: first to ask for its OOM score, then to wait until that is set.
bool realm_ask_for_score(void);
bool realm_await_score(void);

// tree.c

int realm_count_processes(void);
void realm_kill_tree(pid_t session);

// gate.c

void realm_confine(struct message *m, int binds);
void realm_bind(int binds);
