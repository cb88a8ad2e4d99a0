// Reading the shim's requests and answering them.
#include "supervisor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(REALM_MAX_FILES * sizeof(int))];
};

void realm_must(bool ok, const char *what)
{
	if (!ok) {
		fprintf(stderr, "supervisor: %s: %s\n", what, strerror(errno));
		_exit(1);
	}
}

// Loops because SIGSTOP and SIGCONT can cut a read short, even with MSG_WAITALL.
static void read_all(int socket, char *into, size_t size)
{
	while (size > 0) {
		ssize_t n = recv(socket, into, size, MSG_WAITALL);
		if (n == 0)
			_exit(0);
		realm_must(n > 0 || errno == EINTR, "read a request");
		if (n > 0)
			into += n, size -= n;
	}
}

void realm_receive(int socket, struct message *m)
{
	union rights rights;
	struct iovec part = {&m->head, sizeof m->head};
	struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
	ssize_t n = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
	if (n == 0 || (n < 0 && errno == ECONNRESET))
		_exit(0);
	realm_must(n > 0, "read a request");
	m->fd_count = 0;
	if (CMSG_FIRSTHDR(&header)) {
		m->fd_count = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		realm_must(m->fd_count <= REALM_MAX_FILES, "take a request's descriptors");
		memcpy(m->fds, CMSG_DATA(&rights.header), m->fd_count * sizeof(int));
	}
	read_all(socket, (char *)&m->head + n, sizeof m->head - n);
	realm_must((m->body = malloc((size_t)m->head.size + 1)) != NULL, "hold a request");
	read_all(socket, m->body, m->head.size);
	m->body[m->head.size] = 0;
}

void realm_forget(struct message *m)
{
	free(m->body);
	for (int i = 0; i < m->fd_count; i++)
		close(m->fds[i]);
}

// A shim that cannot be told would wait for ever, so a failure ends the supervisor.
void realm_reply(int socket, struct realm_reply reply, const int *fds, int count)
{
	union rights rights = {.header = {.cmsg_len = CMSG_LEN(count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
	struct iovec part = {&reply, sizeof reply};
	struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
	if (count > 0) {
		memcpy(CMSG_DATA(&rights.header), fds, count * sizeof(int));
		header.msg_control = &rights;
		header.msg_controllen = CMSG_SPACE(count * sizeof(int));
	}
	realm_must(TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) == sizeof reply, "answer the shim");
}
