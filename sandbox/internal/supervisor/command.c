// Commands, from their spawn until the shim has released them and they have exited.
#include "supervisor.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

struct command {
	struct command *next;
	// id becomes 0 when the command is released, and pid becomes 0 when it has exited.
	uint64_t id;
	pid_t pid;
	bool terminal, ends_tree;
	// The supervisor's copy of the reading ends, by stream number, or -1.
	int outputs[3];
	// In the milliseconds of now(), or 0.
	int64_t deadline;
};

static struct command *commands;

static int64_t now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * INT64_C(1000) + t.tv_nsec / 1000000;
}

// Streams are made here, not by the shim, so that no host descriptor comes
// inside and the command owns what /dev/stdout leads to. Each array is by
// stream number, with -1 for none. A terminal's master is outer[1].
struct streams {
	int child[3], outer[3];
};

static bool open_pipe(struct streams *s, int stream)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return false;
	s->child[stream] = ends[stream != 0];
	s->outer[stream] = ends[stream == 0];
	return true;
}

static bool open_terminal(struct streams *s, const struct realm_request *r)
{
	const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
	int master = s->outer[1] = open("/dev/pts/ptmx", flags);
	return master >= 0 && ioctl(master, TIOCSPTLCK, &(int){0}) == 0 &&
	       ioctl(master, TIOCSWINSZ, &(struct winsize){r->rows, r->columns}) == 0 &&
	       (s->child[1] = ioctl(master, TIOCGPTPEER, flags)) >= 0;
}

static bool open_streams(struct streams *s, const struct realm_request *r, int stdio[3])
{
	bool opened = (r->terminal ? open_terminal(s, r) : open_pipe(s, 0) && open_pipe(s, 1)) && (r->merge_stderr || open_pipe(s, 2));
	for (int i = 0; i < 3; i++)
		stdio[i] = s->child[i] >= 0 ? s->child[i] : s->child[1];
	return opened;
}

static void close_all(const int *fds, int count)
{
	for (int i = 0; i < count; i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

// Returns the string at *text, and moves past it.
static char *take(char **text)
{
	char *first = *text;
	*text += strlen(first) + 1;
	return first;
}

// Prints why an exec failed to the command's stderr, and returns the status that a shell would give.
static int cannot_run(const struct realm_job *job, const char *quoted_name)
{
	const char *why = strerror(job->error);
	if (job->error == ENOENT && !strchr(job->argv[0], '/'))
		why = "command not found in the sandbox";
	dprintf(job->stdio[2], "realm: %s: %c%s\n", quoted_name, tolower(why[0]), why + 1);
	return job->error == ENOENT ? 127 : 126;
}

void realm_start(struct message *m)
{
	const struct realm_request *r = &m->head;
	char *text = m->body, **lists = calloc(r->argc + r->envc + 2, sizeof *lists);
	struct command *c = malloc(sizeof *c);
	realm_must(lists && c, "hold a command");
	struct realm_job job = {.request = r, .argv = lists, .env = lists + r->argc + 1};
	job.dir = take(&text);
	const char *quoted_name = take(&text);
	for (uint32_t i = 0; i < r->argc; i++)
		job.argv[i] = take(&text);
	for (uint32_t i = 0; i < r->envc; i++)
		job.env[i] = take(&text);

	struct streams s = {{-1, -1, -1}, {-1, -1, -1}};
	pid_t pid = 0;
	if (open_streams(&s, r, job.stdio))
		pid = realm_spawn(&job);
	else
		job.error = errno;
	int failure = job.error != 0 && job.step == REALM_EXEC ? cannot_run(&job, quoted_name) : 0;
	close_all(s.child, 3);
	free(lists);
	if (job.error != 0 && failure == 0) {
		close_all(s.outer, 3);
		free(c);
		realm_reply(SHIM, (struct realm_reply){.id = r->id, .error = job.error, .bad_dir = job.step == REALM_CHDIR}, NULL, 0);
		return;
	}

	*c = (struct command){commands, r->id, failure ? 0 : pid, r->terminal, r->ends_tree, {-1, s.outer[1], s.outer[2]}};
	c->deadline = r->kill_after_ms > 0 ? now() + r->kill_after_ms : 0;
	commands = c;
	realm_reply(SHIM, (struct realm_reply){.id = r->id}, s.outer + r->terminal, 3 - r->terminal - r->merge_stderr);
	close_all(s.outer, 1);
	if (failure)
		realm_reply(SHIM, (struct realm_reply){.id = r->id, .value = failure << 8}, NULL, 0);
}

static void drop_if_over(struct command **link)
{
	struct command *c = *link;
	if (c->id == 0 && c->pid == 0) {
		*link = c->next;
		free(c);
	}
}

void realm_exited(pid_t pid, int status)
{
	struct command **link = &commands;
	while (*link && (*link)->pid != pid)
		link = &(*link)->next;
	struct command *c = *link;
	if (!c)
		return;
	c->pid = 0;
	// The pid has been reaped but is safe to use: the kernel does not reuse it while any process
	// has it as its session id.
	if (c->ends_tree)
		realm_kill_tree(pid);
	if (c->id != 0)
		realm_reply(SHIM, (struct realm_reply){.id = c->id, .value = status}, NULL, 0);
	drop_if_over(link);
}

void realm_control(struct realm_request *r)
{
	struct command **link = &commands;
	while (*link && (*link)->id != r->id)
		link = &(*link)->next;
	struct command *c = *link;
	if (!c)
		return;
	// A signal goes to the whole group, as from a terminal.
	if (r->op == REALM_SIGNAL && c->pid != 0)
		kill(-c->pid, r->arg);
	if (r->op == REALM_KILL && c->pid != 0)
		realm_kill_tree(c->pid);
	if (r->op == REALM_CLOSE_OUTPUT && (r->arg == 1 || r->arg == 2)) {
		close_all(&c->outputs[r->arg], 1);
		c->outputs[r->arg] = -1;
	}
	if (r->op == REALM_RELEASE) {
		for (int i = 1; i <= 2; i++)
			if (c->outputs[i] >= 0)
				realm_discard(c->outputs[i]);
		c->id = c->deadline = 0;
		drop_if_over(link);
	}
}

void realm_hang_up_terminals(void)
{
	for (struct command *c = commands; c; c = c->next)
		if (c->terminal && c->pid != 0)
			kill(-c->pid, SIGHUP);
}

int realm_enforce_timeouts(void)
{
	int64_t soonest = -1;
	for (struct command *c = commands; c; c = c->next) {
		if (c->deadline == 0 || c->pid == 0)
			continue;
		int64_t left = c->deadline - now();
		if (left <= 0) {
			c->deadline = 0;
			realm_kill_tree(c->pid);
		} else if (soonest < 0 || left < soonest) {
			soonest = left;
		}
	}
	return soonest > INT_MAX ? INT_MAX : soonest;
}
