#!/bin/bash
# What Realm must do on a host with cgroup v2 and systemd, for whoever runs this.
status=0

# check NAME FUNCTION runs FUNCTION until its first failing command.
check() {
	(
		set -ex
		$2
	) >~/check.log 2>&1
	# Not `if (...)`, which would turn set -e off.
	# shellcheck disable=SC2181
	if [ $? = 0 ]; then
		echo "ok $USER: $1"
	else
		echo "FAIL $USER: $1"
		tail -25 ~/check.log | sed 's/^/# /'
		status=1
	fi
}

eventually() {
	for _ in $(seq 300); do
		"$@" && return
		sleep 0.2
	done
	return 1
}

field() { realmctl status --json | grep -oP "\"$1\":\"?\K[^\",]*"; }
cgroup() { find /sys/fs/cgroup -type d -name "realm-$1.scope"; }
gone() { [ -z "$(cgroup "$1")" ]; }

mkdir -p ~/project ~/.config/realm
cd ~/project || exit
cat >~/.config/realm/policy.json <<POLICY
{"workspaceRoots": ["$PWD"], "startupBudgetMs": 120000,
 "limits": {"pids": 100, "memoryBytes": 134217728, "cpus": 0.5, "required": true}}
POLICY

starts() {
	realmctl doctor | tee /dev/stderr | grep -E '^ok +cgroup'
	realmctl up
	[ "$(realmctl status | grep -c 'enforced by cgroup')" = 3 ]
	[ "$(realmctl exec -- id -u)" = "$(id -u)" ]
	echo secret >.env
	[ "$(realmctl exec -- cat .env || echo hidden)" = hidden ]
}
check "starts with all three limits in a cgroup, and hides .env" starts

pids() {
	# shellcheck disable=SC2016
	storm='for (1..150) { $p = fork; last unless defined $p; unless ($p) { close STDOUT; sleep 60; exit } push @p, $p } kill 9, @p; 1 while wait > 0; print scalar @p'
	[ "$(perl -e "$storm")" = 150 ]
	made=$(realmctl exec -- perl -e "$storm")
	[ "$made" -gt 50 ]
	[ "$made" -lt 100 ]
	[ "$(cat "$(cgroup "$(field containerId)")/pids.max")" = 100 ]
	realmctl exec -- true
}
check "a fork storm stops at the process limit" pids

memory() {
	hog='dd if=/dev/zero of=/dev/null bs=300M count=1'
	$hog
	# shellcheck disable=SC2086
	realmctl exec -- $hog 2>~/said || code=$?
	[ "$code" = 137 ]
	grep limits.memoryBytes ~/said
	realmctl exec -- true
}
check "an allocation past the memory limit is killed and named" memory

# reload has the systemd that owns this user's scopes write their limits anew.
reload() {
	if [ "$(id -u)" = 0 ]; then systemctl daemon-reload; else systemctl --user daemon-reload; fi
	sleep 2
}

swap() {
	limit=$(cgroup "$(field containerId)")/memory.swap.max
	[ "$(cat "$limit")" = 0 ]
	reload
	[ "$(cat "$limit")" = 0 ]
}
check "there is no swap, also after daemon-reload" swap

cpu() {
	# shellcheck disable=SC2016
	spin='$t = time; 1 while time < $t + 1; $t = time; @a = times; 1 while time < $t + 5; @b = times; print int(($b[0] + $b[1] - $a[0] - $a[1]) * 20)'
	[ "$(perl -e "$spin")" -gt 70 ]
	[ "$(realmctl exec -- perl -e "$spin")" -lt 62 ]
}
check "a busy loop gets half a CPU" cpu

reaping() {
	realmctl exec -- sh -c 'sleep 1234 &'
	pgrep -fx 'sleep 1234'
	id=$(field containerId)
	kill -KILL "$(field shimPid)"
	eventually sh -c "! pgrep -fx 'sleep 1234'"
	realmctl up
	gone "$id"
	id=$(field containerId)
	realmctl down
	gone "$id"
	[ -z "$(find ~/.local/state/realm/run ~/.local/state/realm/sessions -mindepth 1)" ]
}
check "a killed shim leaves no process, and the next start no cgroup, socket or record" reaping

terminal() {
	script -qc 'realmctl up && touch ~/started && sleep 600' /dev/null </dev/null >/dev/null &
	eventually test -e ~/started
	shim=$(field shimPid)
	# Closing the master side hangs the terminal up, as closing its window does.
	kill -KILL $!
	eventually sh -c "! pgrep -fx 'sleep 600'"
	realmctl exec -- true
	[ "$(field shimPid)" = "$shim" ]
	realmctl down
}
check "a session outlives the terminal that ran up" terminal

bare() {
	env -i HOME="$HOME" PATH="$PATH" realmctl run -- true
}
check "the limits hold with only the variables that an MCP host passes" bare

podman_runs() {
	mkdir -p ~/image/bin
	cp /bin/busybox ~/image/bin
	for name in sh cat grep touch sleep; do ln -s busybox ~/image/bin/$name; done
	tar -C ~/image -c . | podman import - localhost/test
	realmctl host install podman
	realm="podman --runtime realm --cgroup-manager systemd"
	$realm run -d --name test --network none localhost/test sleep 600
	$realm inspect --format '{{.State.CgroupPath}}' test | grep 'libpod-.*\.scope'
	$realm exec test grep 'CapBnd:.0000000000000000' /proc/1/status
	reload
	[ "$($realm exec test cat /sys/fs/cgroup/{memory.max,memory.swap.max,pids.max} | xargs)" = "134217728 0 100" ]
	$realm pause test
	$realm unpause test
	$realm rm --force --time 0 test
	[ -z "$(find /sys/fs/cgroup -type d -name 'libpod-*' ! -name '*conmon*')" ]
	$realm run --rm --network none localhost/test sh -c 'touch /x || exit 7' || code=$?
	[ "$code" = 7 ]
}
check "Podman runs on Realm with the systemd cgroup manager" podman_runs

exit $status
