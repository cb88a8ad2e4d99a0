#!/bin/bash
# Makes the test VM's kernel, initrd and root file system in the given folder.
set -euo pipefail
out=$1
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

mmdebstrap --quiet --variant=apt \
	--include=systemd-sysv,dbus,dbus-user-session,libpam-systemd,udev,linux-image-cloud-amd64,podman,runc,uidmap,busybox-static,procps \
	bookworm "$root"

chroot "$root" useradd --create-home --shell /bin/bash user
mkdir -p "$root/var/lib/systemd/linger"
touch "$root/var/lib/systemd/linger/user"
cat >"$root/etc/systemd/system/realm-test.service" <<'UNIT'
[Unit]
After=multi-user.target systemd-logind.service

[Service]
Type=oneshot
ExecStart=/bin/sh -c 'mount /dev/vdb /usr/local/bin && guest.sh'
ExecStopPost=/bin/systemctl poweroff --force --force
StandardOutput=tty
TTYPath=/dev/ttyS0
UNIT
ln -s ../realm-test.service "$root/etc/systemd/system/multi-user.target.wants/"
ln -s /dev/null "$root/etc/systemd/system/serial-getty@ttyS0.service"

install -m 644 "$root"/boot/vmlinuz-* "$out/vmlinuz"
install -m 644 "$root"/boot/initrd.img-* "$out/initrd"
rm -f "$out/root.ext4"
mkfs.ext4 -q -d "$root" "$out/root.ext4" 3G >/dev/null
