// The messages between the shim and the supervisor, on a unix stream socket.
// Both ends are of one build on one machine, so there is no version and no byte
// order. Descriptors are attached to a message's first byte.
#include <stdbool.h>
#include <stdint.h>

#define REALM_MAX_FILES 3

enum realm_op {
	// Comes first in a session's own container. The body is the profile's seccomp program.
	REALM_FILTER = 1,
	// The body is strings that end in NUL: the folder, the program's name quoted
	// for a message, argv and the environment. A command that starts has two
	// replies: one with its streams, and one with its wait status.
	REALM_SPAWN,
	// These four name a command by the id of its spawn, and have no reply.
	REALM_SIGNAL,
	REALM_KILL,
	REALM_CLOSE_OUTPUT,
	REALM_RELEASE,
	// Asks how many processes other than the supervisor live.
	REALM_COUNT,
	// Sends SIGTERM to every process, and is answered when none is left.
	REALM_SHUTDOWN,
	// Asks for a socket in the container's network namespace.
	REALM_SOCKET,
	// Puts all later commands behind the write gate. It comes with a Landlock
	// ruleset, and the body is the gate's seccomp program. The reply has the
	// listener, and a socket for REALM_BIND; after an error nothing has changed.
	REALM_CONFINE,
	// Comes with a socket and a folder, and binds the socket to a name relative to that folder,
	// without passing the gate. The body is the name, and arg the umask.
	REALM_BIND,
};

// A request is this header, and then a body of size bytes. The Go types Request and Command
// describe the fields.
struct realm_request {
	uint64_t id;
	uint32_t op, size;
	int arg, type, protocol;

	uint32_t argc, envc;
	bool terminal, merge_stderr, ends_tree;
	uint16_t rows, columns;
	uint64_t max_procs, max_data, soft_data, mark;
	int64_t kill_after_ms;
};

struct realm_reply {
	uint64_t id;
	int error, bad_dir, value;
};
