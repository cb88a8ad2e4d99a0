// The maker's first step. libcontainer starts a container from a sealed copy of
// this program, so that nothing inside can reach the file through /proc/PID/exe.
// Root gets an overlay, which is cheap. For others the copy takes milliseconds,
// so it is made now, while the shim is still starting, and the maker runs from
// it. If any step fails, libcontainer makes its own.
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Older headers lack these names, and Linux before 6.3 refuses the flags.
#define MEMFD_EXEC 0x10
#define SEAL_EXEC 0x20
#define CLOSE_RANGE 436

__attribute__((constructor)) static void seal(int argc, char **argv, char **env)
{
	if (argc < 2 || strcmp(argv[1], "make") != 0)
		return;
	// Only the socket to the shim is meant for the maker.
	syscall(CLOSE_RANGE, 4, ~0U, 0);
	const int seals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
	int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	int has = fcntl(self, F_GET_SEALS);
	struct stat st;
	if (geteuid() == 0 || (has >= 0 && (has & seals) == seals) || fstat(self, &st) < 0) {
		close(self);
		return;
	}
	int copy = memfd_create("realm-init", MFD_ALLOW_SEALING | MFD_CLOEXEC | MEMFD_EXEC);
	if (copy < 0)
		copy = memfd_create("realm-init", MFD_ALLOW_SEALING | MFD_CLOEXEC);
	if (sendfile(copy, self, NULL, st.st_size) == st.st_size && fchmod(copy, 0511) == 0) {
		fcntl(copy, F_ADD_SEALS, SEAL_EXEC);
		if (fcntl(copy, F_ADD_SEALS, seals) == 0)
			fexecve(copy, argv, env);
	}
	close(copy);
	close(self);
}
