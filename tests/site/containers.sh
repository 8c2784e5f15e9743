#!/bin/bash
# What the scripts here share: Debian roots, and containers that boot them with systemd.
#
# A container has its own mounts, processes, network, clock and cgroup subtree. It sees /proc/sys
# and /sys read-only, and lacks the capabilities that act on the kernel as a whole.
#
# usage: tests/site/SCRIPT [BUILD_DIRECTORY]     as root; the roots are kept in $cache
set -euo pipefail

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
build=$(realpath --canonicalize-missing "${1:-$here/../../build}")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/warren/site
confined=(setpriv --bounding-set
  "-sys_module,-sys_time,-sys_rawio,-syslog,-audit_control,-audit_read,-mac_admin,-wake_alarm"
  env -i container=unshare PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8 HOME=/root
  DEBIAN_FRONTEND=noninteractive)

die() {
  echo "FAILED: $*" >&2
  exit 1
}
passed() { echo "ok: $*"; }
expect() { "${@:2}" || die "$1"; } # WHAT COMMAND...
expect_text() { [[ $1 == *"$2"* ]] || die "no \"$2\" in: $1"; }
await() { # WHAT COMMAND...
  local deadline=$((SECONDS + 120))
  until "${@:2}" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting for $1"
    sleep 0.3
  done
}

# Makes ROOT the root of this mount namespace, which must be a new one, and becomes the command.
enter() { # ROOT COMMAND...
  mount --rbind "$1" "$1"
  cd "$1"
  mount -t proc proc proc
  for path in proc/sys proc/sysrq-trigger; do [[ ! -e $path ]] || mount --bind -o ro "$path" "$path"; done
  mount -t tmpfs -o mode=755 dev dev
  for device in null zero full random urandom tty fuse; do cp -a "/dev/$device" dev; done
  chmod 666 dev/*
  mkdir dev/pts dev/shm
  mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
  mount -t tmpfs shm dev/shm
  ln -s pts/ptmx dev/ptmx
  ln -s /proc/self/fd dev/fd
  if [[ $2 == */systemd ]]; then
    mount -t sysfs -o ro sysfs sys
    mount -t cgroup2 cgroup2 sys/fs/cgroup
  fi
  pivot_root . mnt
  umount --lazy /mnt
  mount --make-rshared /
  exec "${confined[@]}" "${@:2}"
}
in_new_namespaces() { # FLAGS ROOT COMMAND...
  # shellcheck disable=SC2086,SC2016 # the flags are words, and the inner shell expands the rest
  unshare --mount --pid --fork --kill-child --uts --ipc $1 \
    bash -ec "$(declare -p confined; declare -f enter)"'; enter "$@"' enter "${@:2}"
}
# With this host's network, to install packages.
in_root() { in_new_namespaces "" "$@"; }
install_in() { # ROOT PACKAGE...
  in_root "$1" apt-get -qq -o Dpkg::Options::=--force-unsafe-io -o Dpkg::Use-Pty=0 install \
    --no-install-recommends "${@:2}" >"$work/apt.log" 2>&1 || die "$(cat "$work/apt.log")"
}

make_clean_root() {
  [[ -d $cache/clean ]] && return
  command -v debootstrap >/dev/null || die "install debootstrap"
  mkdir -p "$cache"
  rm -rf "$cache/clean.new"
  unshare --mount debootstrap --variant=minbase bookworm "$cache/clean.new" >/dev/null
  mv "$cache/clean.new" "$cache/clean"
}

# A copy that starts no daemon when a package is installed.
copy_clean_root() { # TO
  make_clean_root
  cp -a "$cache/clean" "$1"
  apt-config dump Acquire >"$1/etc/apt/apt.conf.d/host"
  cp /etc/resolv.conf /etc/hosts "$1/etc"
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$1/usr/sbin/policy-rc.d"
  in_root "$1" apt-get -qq update
}

install_package_in() { # ROOT
  cpack --config "$build/CPackConfig.cmake" -B "$work/package" >"$work/cpack.log" 2>&1 ||
    die "$(cat "$work/cpack.log")"
  cp "$work"/package/warren_*.deb "$1/root/warren.deb"
  install_in "$1" --reinstall /root/warren.deb
}

make_cluster_root() {
  local root=$cache/cluster
  if [[ ! -d $root ]]; then
    rm -rf "$root.new"
    copy_clean_root "$root.new"
    install_in "$root.new" systemd dbus procps bindfs slurmd slurmctld slurm-client munge \
      openmpi-bin libpmix-dev prometheus-node-exporter
    in_root "$root.new" sh -ec '
      useradd --create-home alice && useradd --create-home bob
      systemctl -q disable slurmd slurmctld munge prometheus-node-exporter
      systemctl -q mask systemd-sysctl systemd-binfmt systemd-modules-load systemd-pstore \
        systemd-random-seed systemd-journald-audit.socket proc-sys-fs-binfmt_misc.automount \
        sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount dev-hugepages.mount \
        sys-fs-fuse-connections.mount getty.target timers.target
      : >/etc/machine-id'
    mv "$root.new" "$root"
  fi
  install_package_in "$root"
}

make_work_directory() {
  ((EUID == 0)) || die "this needs root"
  work=$(mktemp -d)
  cgroup=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)/warren-site-$$
  trap '[[ ! -d $cgroup ]] || find "$cgroup" -depth -type d -delete; rm -rf "$work"' EXIT
}

# Runs the calling script again in namespaces of its own, whose end takes all its containers along.
# It returns only there. Hosts n1, n2 and so on meet on a bridge, and share /global.
isolate() {
  if [[ -z ${WARREN_SITE_WORK-} ]]; then
    make_work_directory
    make_cluster_root
    WARREN_SITE_WORK=$work WARREN_SITE_CGROUP=$cgroup \
      unshare --mount --net --pid --fork --kill-child --mount-proc "$0" "$build"
    exit
  fi
  work=$WARREN_SITE_WORK cgroup=$WARREN_SITE_CGROUP
  declare -gA init=()
  install -d -m 1777 "$work/global"
  ip link add bridge0 up type bridge
  trap '(($? == 0)) || show_journals' EXIT
}
show_journals() { for host in "${!init[@]}"; do on "$host" journalctl -q -n 25; done; }

root_of() { echo "$work/$1/root"; }

make_host() { # nN
  local root
  root=$(root_of "$1")
  mkdir -p "$root" "$work/$1"/{upper,work}
  mount -t overlay -o "lowerdir=$cache/cluster,upperdir=$work/$1/upper,workdir=$work/$1/work" \
    overlay "$root"
  mount --mkdir --bind "$work/global" "$root/global"
  echo "$1" >"$root/etc/hostname"
  printf '%s\n' "127.0.0.1 localhost" "10.77.0."{"1 n1","2 n2","3 n3"} >"$root/etc/hosts"
  install "$here/records" "$root/usr/local/bin"
}

boot() { # nN
  local number=${1#n} home=$cgroup/$1-$RANDOM
  mkdir -p "$home"
  (
    echo "$BASHPID" >"$home/cgroup.procs"
    in_new_namespaces "--net --cgroup --time --monotonic $((number * 1000))" "$(root_of "$1")" \
      /lib/systemd/systemd
  ) >/dev/null &
  await "$1 to boot" grep -q . "$home/init.scope/cgroup.procs"
  # systemd takes along the processes that started it, which are outside its namespace.
  init[$1]=$(pgrep --exact systemd | grep -Fxf "$home/init.scope/cgroup.procs" | head -1)
  ip link add "to-$1-$RANDOM" master bridge0 up type veth peer name eth0 netns "${init[$1]}"
  nsenter --target "${init[$1]}" --net sh -ec "ip address add 10.77.0.$number/24 dev eth0; ip link set eth0 up"
  await "$1's systemd" on "$1" systemctl is-active multi-user.target
}

on() { # HOST COMMAND...
  nsenter --target "${init[$1]}" --all --root --wd "${confined[@]}" timeout 120 "${@:2}"
}
as() { # USER@HOST SCRIPT
  on "${1#*@}" setpriv --reuid "${1%@*}" --regid "${1%@*}" --init-groups \
    env HOME="/home/${1%@*}" bash -ec "cd /global/${1%@*}; $2"
}

# What `records COUNT` writes, checked on this side of all mounts.
expect_records() { # PATH_UNDER_GLOBAL COUNT
  rm -f "$work/expected"
  "$here/records" "$work/expected" "$2"
  expect "$1 is exact" cmp "$work/expected" "$work/global/$1"
}
