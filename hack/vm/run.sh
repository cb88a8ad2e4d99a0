#!/bin/bash
# Boots Debian 12 with systemd and cgroup v2 under software emulation, with no
# network, and runs guest.sh in it on the built programs. The image is kept in
# .cache/vm; making it takes root.
set -euo pipefail
cd "$(dirname "$0")/../.."
export PATH=$PATH:/usr/sbin
cache=.cache/vm
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if ! cmp -s hack/vm/image.sh $cache/made-by; then
	mkdir -p $cache
	$([ "$(id -u)" = 0 ] || echo sudo) hack/vm/image.sh $cache
	cp hack/vm/image.sh $cache/made-by
fi

mkdir -m 755 "$scratch/payload"
cp bin/* hack/vm/guest.sh hack/vm/checks.sh "$scratch/payload"
mkfs.ext4 -q -d "$scratch/payload" "$scratch/payload.ext4" 200M >/dev/null
timeout 40m qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2048 -nic none -nographic -no-reboot -monitor none \
	-kernel $cache/vmlinuz -initrd $cache/initrd -append 'root=/dev/vda rw console=ttyS0 quiet loglevel=0 panic=-1 systemd.show_status=0' \
	-drive file=$cache/root.ext4,format=raw,if=virtio,snapshot=on -drive "file=$scratch/payload.ext4,format=raw,if=virtio" </dev/null |
	tee "$scratch/console" | grep -a --line-buffered -oP '(ok|FAIL|#) [[:print:]]*'
grep -aq '^# all checks passed' "$scratch/console"
