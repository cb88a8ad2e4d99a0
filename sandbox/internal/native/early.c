// Starts the maker of a session's first container before Go does anything, so
// that the two programs start side by side. startMaker does the same for any other.
#define _GNU_SOURCE
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

// Zero unless the maker was started.
int realm_early_pid, realm_early_socket;

// The arguments are: serve STATE WORKSPACE [FORK]. With one more, the container is an engine's.
__attribute__((constructor)) static void start_early(int argc, char **argv, char **env)
{
	if (argc < 4 || argc > 5 || strcmp(argv[1], "serve") != 0)
		return;
	char path[PATH_MAX + sizeof "realm-init"] = {0};
	int pair[2];
	if (readlink("/proc/self/exe", path, PATH_MAX) <= 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return;
	strcpy(strrchr(path, '/') + 1, "realm-init");
	posix_spawn_file_actions_t actions;
	pid_t pid;
	if (posix_spawn_file_actions_init(&actions) == 0 && posix_spawn_file_actions_adddup2(&actions, pair[1], 3) == 0 &&
	    posix_spawn(&pid, path, &actions, NULL, (char *[]){path, "make", NULL}, (char *[]){"GOMAXPROCS=1", NULL}) == 0) {
		realm_early_pid = pid;
		realm_early_socket = pair[0];
	} else {
		close(pair[0]);
	}
	close(pair[1]);
}
