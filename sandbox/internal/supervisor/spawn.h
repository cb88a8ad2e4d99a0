#include <sys/resource.h>
#include <sys/types.h>

enum realm_step { REALM_SETUP, REALM_CHDIR, REALM_EXEC };

struct realm_command {
	const char *dir;
	int stdio[3];
	int terminal;
	rlim_t max_procs, max_data, soft_data, mark;

	// Set where the command did not start.
	int error;
	enum realm_step step;
};

extern struct rlimit realm_nofile;
extern mode_t realm_umask;

pid_t realm_spawn(struct realm_command *c, char **argv, char **env);
void realm_ignore_signals(void);
