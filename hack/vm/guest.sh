#!/bin/bash
# Runs in the test VM as root: checks.sh in a real login session of each user.
echo
echo "# $(uname -r), $(stat -fc %T /sys/fs/cgroup), $(systemctl --version | head -1)"
status=0
for user in user root; do
	runuser --login $user --command checks.sh || status=1
done
[ $status = 0 ] && echo "# all checks passed"
