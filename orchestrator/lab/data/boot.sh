#!/bin/bash
# Runs as PID 1 of a host's new namespaces: assembles its root file system, then becomes systemd.
# Usage: boot.sh HOST_FOLDER USR_LAYERS [SOURCE TARGET]...
set -euo pipefail
host=$1 packages=$2
shift 2
umask 022
read -r _ # the controller says when eth0 exists

scratch=$host/scratch
root=$scratch/root
mount -n -t tmpfs -o mode=755 scratch "$scratch"
mkdir "$root"
mount -n -t tmpfs -o mode=755,size=3g root "$root"
cd "$root"
mkdir -p usr proc sys dev run tmp root home/ops opt srv var/{tmp,lib/sglang,log/journal} old-root
chmod 1777 tmp var/tmp
chown 1000:1000 home/ops
chown 900:900 var/lib/sglang
ln -s ../run var/run
ln -s usr/bin usr/sbin usr/lib usr/lib64 .

# The host may write anywhere; its changes stay in its own layer.
layers=0
share() {
  local layer=$scratch/layer$((++layers))
  mkdir -p "$layer"/{upper,work} ".$2"
  mount -n -t overlay -o "lowerdir=$1,upperdir=$layer/upper,workdir=$layer/work" overlay ".$2"
}
share "$packages:/usr" /usr
while (($#)); do
  share "$1" "$2"
  shift 2
done

# Only listed units exist: the stock sysinit.target would change this machine's sysctls, modules and binfmt.
mount -n -t tmpfs -o mode=755 units usr/lib/systemd/system
mount -n -t tmpfs -o mode=755 generators usr/lib/systemd/system-generators
cp -a "$host/units/." usr/lib/systemd/system/
cp -a "$host/etc" etc

mount -n -t proc proc proc
mount -n --bind -o ro proc/sys proc/sys
cat /proc/sys/kernel/random/uuid >"$scratch/boot_id"
mount -n --bind -o ro "$scratch/boot_id" proc/sys/kernel/random/boot_id
mount -n -t sysfs -o ro sysfs sys
mount -n -t cgroup2 cgroup2 sys/fs/cgroup
mount -n -t tmpfs -o mode=755 dev dev
mkdir dev/pts dev/shm
for device in null zero full random urandom tty; do
  touch "dev/$device"
  mount -n --bind "/dev/$device" "dev/$device"
done
mount -n -t devpts -o newinstance,ptmxmode=666,gid=5 devpts dev/pts
ln -s pts/ptmx dev/ptmx

pivot_root . old-root
cd /
hash -r
umount -n --lazy /old-root
rmdir /old-root
dropped=-sys_time,-sys_module,-sys_rawio,-sys_boot,-mknod,-syslog,-audit_control,-audit_read,-wake_alarm
exec env -i container=dsv4ops-lab setpriv --bounding-set "$dropped" /usr/lib/systemd/systemd </dev/null
