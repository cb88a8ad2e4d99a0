// The maker's first step. libcontainer runs its caller's program again as the
// container's init, and requires that /proc/PID/exe be a sealed file, so that
// nothing inside can write the program through that link. Left to itself it
// copies all of the program to memory, which takes milliseconds.
//
// So the maker runs itself again from a tiny sealed file, the launcher, which holds no
// code and names the real program as its interpreter. The kernel maps that
// program, and /proc/PID/exe leads to the sealed file alone. The only other link
// to a mapped file is in /proc/PID/map_files, which takes a capability on the host.
// If any step fails, libcontainer makes its copy.
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Older headers lack these names, and Linux before 6.3 refuses the flags.
#define MEMFD_EXEC 0x10
#define SEAL_EXEC 0x20
#define CLOSE_RANGE 436

// The kernel starts the C heap after the launcher, so it lies far above the program.
#define LAUNCHER_ADDRESS 0x40000000
#define MAX_SEGMENTS 24

// The launcher names the program by a descriptor, which the maker keeps and its
// children lose on exec. A path could lead to a newer file by then, and root's
// child in a user namespace could not follow one through another user's folder.
// The number is above any that Go moves a child's descriptors to.
#define PROGRAM_FD 200
#define PROGRAM_PATH "/proc/self/fd/200"

struct launcher {
	ElfW(Ehdr) header;
	ElfW(Phdr) segments[MAX_SEGMENTS];
	char interpreter[sizeof PROGRAM_PATH];
};

// The linker's name for this program's own header.
extern const ElfW(Ehdr) __ehdr_start;

// Returns false unless this program is static and has a fixed address.
static bool describe(struct launcher *l)
{
	const ElfW(Ehdr) *own = &__ehdr_start;
	if (own->e_type != ET_EXEC || own->e_phnum > MAX_SEGMENTS - 2)
		return false;
	ElfW(Phdr) *next = l->segments;
	*next++ = (ElfW(Phdr)){.p_type = PT_INTERP, .p_offset = offsetof(struct launcher, interpreter), .p_filesz = sizeof PROGRAM_PATH};
	*next++ = (ElfW(Phdr)){.p_type = PT_LOAD, .p_flags = PF_R, .p_vaddr = LAUNCHER_ADDRESS, .p_filesz = sizeof *l, .p_memsz = sizeof *l};
	// The kernel shows the C library the launcher's segments, among which it looks for these.
	const ElfW(Phdr) *segments = (const void *)own + own->e_phoff;
	for (const ElfW(Phdr) *s = segments; s < segments + own->e_phnum; s++) {
		if (s->p_type == PT_INTERP)
			return false;
		if (s->p_type == PT_TLS || s->p_type == PT_GNU_STACK || s->p_type == PT_GNU_RELRO)
			*next++ = *s;
	}
	l->header = *own;
	l->header.e_phoff = offsetof(struct launcher, segments);
	l->header.e_phnum = next - l->segments;
	l->header.e_shoff = l->header.e_shnum = l->header.e_shstrndx = 0;
	return true;
}

__attribute__((constructor(101))) static void seal(int argc, char **argv, char **env)
{
	if (argc < 2 || strcmp(argv[1], "make") != 0)
		return;
	const int seals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
	// Only the socket to the shim is meant for the maker.
	syscall(CLOSE_RANGE, 4, PROGRAM_FD - 1, 0);
	syscall(CLOSE_RANGE, PROGRAM_FD + 1, ~0U, 0);
	fcntl(PROGRAM_FD, F_SETFD, FD_CLOEXEC);

	int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	int has = fcntl(self, F_GET_SEALS);
	struct launcher l = {.interpreter = PROGRAM_PATH};
	bool ready = (has < 0 || (has & seals) != seals) && describe(&l) && dup2(self, PROGRAM_FD) == PROGRAM_FD;
	close(self);
	if (!ready)
		return;
	int file = memfd_create("realm-init", MFD_ALLOW_SEALING | MFD_CLOEXEC | MEMFD_EXEC);
	if (file < 0)
		file = memfd_create("realm-init", MFD_ALLOW_SEALING | MFD_CLOEXEC);
	if (write(file, &l, sizeof l) == sizeof l && fchmod(file, 0511) == 0) {
		fcntl(file, F_ADD_SEALS, SEAL_EXEC);
		if (fcntl(file, F_ADD_SEALS, seals) == 0)
			fexecve(file, argv, env);
	}
	close(file);
	close(PROGRAM_FD);
}
