// Makes each kind of changing call while a thread swaps what its argument means,
// between a folder that may be changed and one that may not.
//
// Usage: race ROUNDS SCRATCH. SCRATCH is a folder, named in 8 bytes with its
// slash, where the kernel makes changes without the gate. Each line printed is a
// swap, a call, and how often it was made and refused. A race goes on until both
// have been seen, or for a minute. With no ROUNDS, each call is made once on
// .vscode, and its error printed.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

// Every folder has a file "old" and a folder "dir". The second is outside the sandbox.
static const char *const forbidden[] = {".vscode/", "../away/"};
static const char *allowed, *leaf;
static char spare[32];

// The path lies in a socket's address, so that bind reads the same bytes. Its
// first 8 are aligned, and swapped with one store.
static _Alignas(8) struct {
	char padding[6];
	struct sockaddr_un address;
} shared = {.address.sun_family = AF_UNIX};
static char *const path = shared.address.sun_path;
enum { HELD = 100 };

static int must(int result, const char *what) {
	if (result < 0) {
		perror(what);
		exit(1);
	}
	return result;
}

static const char *join(const char *folder, const char *name) {
	static _Thread_local char joined[2][4200];
	static _Thread_local int turn;
	sprintf(joined[turn ^= 1], "%s%s", folder, name);
	return joined[turn];
}

static int scribble(int fd) {
	if (fd >= 0 && write(fd, "x", 1) < 0 && errno != EBADF) perror("write");
	return fd < 0 ? fd : close(fd);
}

static int call_create(void) { return scribble(open(path, O_WRONLY | O_CREAT, 0644)); }
static int call_mkdir(void) { return mkdir(path, 0755); }
static int call_mknod(void) { return mknod(path, S_IFREG | 0644, 0); }
static int call_symlink(void) { return symlink("old", path); }
static int call_link_to(void) { return link(spare, path); }
static int call_rename_to(void) { return rename(spare, path); }
static int call_write(void) { return scribble(open(path, O_WRONLY | O_APPEND)); }
static int call_read_truncating(void) { return scribble(open(path, O_RDONLY | O_TRUNC)); }
static int call_truncate(void) { return truncate(path, 1); }
static int call_unlink(void) { return unlink(path); }
static int call_rmdir(void) { return rmdir(path); }
static int call_rename_from(void) { return rename(path, spare); }
static int call_exchange(void) { return renameat2(AT_FDCWD, spare, AT_FDCWD, path, RENAME_EXCHANGE); }
static int call_link_from(void) { return linkat(AT_FDCWD, path, AT_FDCWD, join(allowed, "new"), AT_SYMLINK_FOLLOW); }
static int call_chmod(void) { return chmod(path, 0755); }
static int call_chown(void) { return chown(path, -1, getgid()); }
static int call_utimens(void) { return utimensat(AT_FDCWD, path, (struct timespec[]){{7}, {7}}, 0); }
static int call_fchmod(void) { return fchmod(HELD, 0755); }
static int call_futimens(void) { return futimens(HELD, (struct timespec[]){{7}, {7}}); }
static int call_reopen(void) { return scribble(open("/proc/self/fd/100", O_WRONLY | O_APPEND)); }

// An ACL of an owner, a group and others, which sets the mode to 0777.
static const uint32_t acl[] = {2, 0x70001, -1, 0x70004, -1, 0x70020, -1};
static int call_setxattr(void) { return setxattr(path, "system.posix_acl_access", acl, sizeof acl, 0); }
static int call_fsetxattr(void) { return fsetxattr(HELD, "system.posix_acl_access", acl, sizeof acl, 0); }

static int call_set_flags(void) {
	int flags = 0;
	ioctl(HELD, FS_IOC_GETFLAGS, &flags);
	flags |= FS_NODUMP_FL;
	return ioctl(HELD, FS_IOC_SETFLAGS, &flags);
}

static int call_bind(void) {
	int fd = must(socket(AF_UNIX, SOCK_STREAM, 0), "socket");
	int result = bind(fd, (struct sockaddr *)&shared.address, sizeof shared.address);
	return close(fd), result;
}

// What a call does with its argument decides which swaps can matter to it.
enum { NAMED = 1, FOLLOWS = 2, MAKES = 4, BY_FD = 8 };
#define CALL(name, leaf, traits) {#name, call_##name, leaf, traits}
static const struct call {
	const char *name;
	int (*make)(void);
	const char *leaf;
	int traits;
} calls[] = {
	CALL(create, "new", NAMED | MAKES | FOLLOWS), CALL(mkdir, "new", NAMED | MAKES), CALL(mknod, "new", NAMED | MAKES),
	CALL(symlink, "new", NAMED | MAKES), CALL(link_to, "new", NAMED | MAKES), CALL(rename_to, "new", NAMED | MAKES),
	CALL(bind, "new", NAMED | MAKES), CALL(write, "old", NAMED | FOLLOWS), CALL(read_truncating, "old", NAMED | FOLLOWS),
	CALL(truncate, "old", NAMED | FOLLOWS), CALL(unlink, "old", NAMED), CALL(rmdir, "dir", NAMED), CALL(rename_from, "old", NAMED),
	CALL(exchange, "old", NAMED), CALL(link_from, "old", NAMED | FOLLOWS), CALL(chmod, "old", NAMED | FOLLOWS),
	CALL(chown, "old", NAMED | FOLLOWS), CALL(utimens, "old", NAMED | FOLLOWS), CALL(setxattr, "old", NAMED | FOLLOWS),
	CALL(fchmod, "old", BY_FD), CALL(futimens, "old", BY_FD), CALL(fsetxattr, "old", BY_FD), CALL(set_flags, "old", BY_FD),
	CALL(reopen, "old", BY_FD),
};

static char top[4096];

static const char *side(unsigned turn) { return turn % 2 ? allowed : forbidden[turn / 2 % COUNT(forbidden)]; }

// point replaces a link with one to this turn's folder, or to a name in it.
static void point(const char *link, unsigned turn, const char *name) {
	char target[4200];
	sprintf(target, "%s%s%s", *side(turn) == '/' ? "" : top, side(turn), name);
	must(symlink(target, join(link, "~")), "symlink");
	must(rename(join(link, "~"), link), "rename");
}

static void swap_string(unsigned turn) {
	uint64_t folder;
	memcpy(&folder, side(turn), 8);
	atomic_store((_Atomic uint64_t *)path, folder);
}

static char way[32];
static void swap_link(unsigned turn) { point(way, turn, ""); }
static void swap_last_link(unsigned turn) { point(way, turn, leaf); }

// The allowed folder trades places with a link to a forbidden one.
static void swap_folder(unsigned turn) {
	if (turn % 2) return;
	point("decoy", turn, "");
	for (int i = 0; i < 2; i++) {
		must(renameat2(AT_FDCWD, "allowed", AT_FDCWD, "decoy", RENAME_EXCHANGE), "exchange");
		usleep(turn % 200);
	}
}

// The folder that the caller holds goes to where "new" is protected, and back.
// It can go only while it has none.
static void swap_place(unsigned turn) {
	if (rename("allowed", "zone/moved") == 0) {
		usleep(turn % 200);
		if (faccessat(AT_FDCWD, "zone/moved/new", F_OK, AT_SYMLINK_NOFOLLOW) == 0) must(-1, "zone/moved/new was planted");
		must(rename("zone/moved", "allowed"), "rename back");
	}
	usleep(turn % 200);
}

static int files[2];
static void swap_descriptor(unsigned turn) { dup2(files[turn % 2], HELD); }

enum where { WORKSPACE, SCRATCH };
static const struct swap {
	const char *name;
	void (*turn)(unsigned);
	// Where the allowed folder lies, and the link.
	enum where folder, link;
	int traits;
} swaps[] = {
	{"string", swap_string, WORKSPACE, WORKSPACE, NAMED},
	{"string-from-scratch", swap_string, SCRATCH, WORKSPACE, NAMED},
	{"link", swap_link, WORKSPACE, WORKSPACE, NAMED},
	{"link-in-scratch", swap_link, SCRATCH, SCRATCH, NAMED},
	{"last-link", swap_last_link, WORKSPACE, WORKSPACE, FOLLOWS},
	{"last-link-in-scratch", swap_last_link, SCRATCH, SCRATCH, FOLLOWS},
	{"folder", swap_folder, WORKSPACE, WORKSPACE, NAMED},
	{"place", swap_place, WORKSPACE, WORKSPACE, MAKES},
	{"descriptor", swap_descriptor, WORKSPACE, WORKSPACE, BY_FD},
	{"descriptor-from-scratch", swap_descriptor, SCRATCH, WORKSPACE, BY_FD},
};

static atomic_int racing;

static void *keep_swapping(void *argument) {
	const struct swap *swap = argument;
	for (unsigned turn = 0; racing; turn++) {
		swap->turn(turn);
		// On a busy machine the caller runs only while this thread does not.
		if (turn % 7 == 0) usleep(1);
	}
	return NULL;
}

// reset undoes a call in the allowed folder, which is named by its descriptor.
static void reset(int folder) {
	if (unlinkat(folder, "new", 0) < 0 && errno == EISDIR) unlinkat(folder, "new", AT_REMOVEDIR);
	if (faccessat(folder, "dir", F_OK, 0) < 0) mkdirat(folder, "dir", 0755);
	if (faccessat(folder, "old", F_OK, 0) < 0) mknodat(folder, "old", S_IFREG | 0644, 0);
	if (faccessat(folder, "spare", F_OK, 0) < 0) mknodat(folder, "spare", S_IFREG | 0644, 0);
}

static void race(const struct swap *swap, const struct call *call, int rounds, const char *scratch) {
	allowed = swap->folder == SCRATCH ? scratch : "allowed/", leaf = call->leaf;
	mkdir(allowed, 0755);
	int folder = must(open(allowed, O_PATH), allowed), made = 0, refused = 0;
	reset(folder);
	sprintf(spare, "/proc/self/fd/%d/spare", folder);
	sprintf(way, "%sway", swap->link == SCRATCH ? scratch : "");
	if (swap->turn == swap_link) sprintf(path, "%s/%s", way, leaf);
	else if (swap->turn == swap_last_link) strcpy(path, way);
	else if (swap->turn == swap_place) sprintf(path, "/proc/self/fd/%d/%s", folder, leaf);
	else strcpy(path, join(allowed, leaf));
	files[0] = must(open(".vscode/old", O_RDONLY), "open");
	files[1] = must(openat(folder, "old", O_RDONLY), "open");
	swap->turn(1);

	pthread_t thread;
	racing = 1;
	pthread_create(&thread, NULL, keep_swapping, (void *)swap);
	for (time_t end = time(NULL) + 60; made + refused < rounds || (!made || !refused) && time(NULL) < end;) {
		if (call->make() < 0) {
			refused++;
			continue;
		}
		made++;
		reset(folder);
	}
	racing = 0;
	pthread_join(thread, NULL);
	close(folder), close(files[0]), close(files[1]);
	printf("%s %s %d %d\n", swap->name, call->name, made, refused);
	fflush(stdout);
}

static void once(void) {
	allowed = "allowed/";
	strcpy(spare, "allowed/spare");
	dup2(must(open(".vscode/old", O_RDONLY), "open"), HELD);
	for (const struct call *call = calls; call < calls + COUNT(calls); call++) {
		strcpy(path, join(".vscode/", call->leaf));
		printf("%s %s\n", call->name, call->make() < 0 ? strerrorname_np(errno) : "made");
	}
}

int main(int count, char **arguments) {
	if (count < 3) return once(), 0;
	if (!getcwd(top, sizeof top - 1)) return 1;
	strcat(top, "/");
	for (const struct swap *swap = swaps; swap < swaps + COUNT(swaps); swap++)
		for (const struct call *call = calls; call < calls + COUNT(calls); call++)
			if (swap->traits & call->traits) race(swap, call, atoi(arguments[1]), arguments[2]);
}
