// The mounter's first step. It is in C because a process can join a user or
// mount namespace only while it has one thread, which is before Go starts.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

// Descriptor 3 is the container's mount namespace. Root may join it at once;
// an ordinary user first joins the user namespace that owns it.
__attribute__((constructor)) static void enter(int argc, char **argv)
{
	if (argc < 2 || strcmp(argv[1], "mask") != 0)
		return;
	if (setns(3, CLONE_NEWNS) == 0)
		return;
	int owner = ioctl(3, NS_GET_USERNS);
	if (owner >= 0 && setns(owner, CLONE_NEWUSER) == 0 && setns(3, CLONE_NEWNS) == 0)
		return;
	fprintf(stderr, "enter the container's mount namespace: %s\n", strerror(errno));
	_exit(1);
}
