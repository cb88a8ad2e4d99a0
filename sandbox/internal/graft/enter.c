// A process can join a user namespace only while it has one thread, which is
// before Go starts. An ordinary user needs the container's to clone a tree.
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

__attribute__((constructor)) static void join_owner(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "graft") == 0 && geteuid() != 0 && setns(4, CLONE_NEWUSER) != 0) {
		perror("join the container's user namespace");
		_exit(1);
	}
}
