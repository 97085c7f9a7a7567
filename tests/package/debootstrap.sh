# shellcheck shell=bash
# Minimal Debian root filesystems, and commands inside them. Source it, as root, after expect.sh.
# Every mount, and the handler for arm64 programs, lives in namespaces of our own and goes with them.

pristine_roots=${SPARK_NET_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/spark-net}/roots
holder=

# A user namespace in which every id is itself. From Linux 6.7 it can have binfmt_misc handlers of its own.
open_namespace() {
  setpriv --pdeathsig KILL unshare --user --mount sleep 1d &
  holder=$!
  disown
  local tries=0
  until [[ $(<"/proc/$holder/comm") == sleep ]]; do
    ((tries++ < 100)) || fail "cannot make a user namespace"
    sleep 0.1
  done
  echo "0 0 65536" >"/proc/$holder/uid_map"
  echo "0 0 65536" >"/proc/$holder/gid_map"
}

# isolated COMMAND...: whatever it starts or mounts ends with it.
isolated() { nsenter --target "$holder" --user --mount --wd="$PWD" unshare --mount --pid --fork --kill-child "$@"; }

emulate_arm64() {
  # An ELF header of 64 bits, little-endian, for a program or a shared object, and machine 0xb7.
  local magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
  local mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
  local inside=(nsenter --target "$holder" --user --mount)
  ! "${inside[@]}" test -e /proc/sys/fs/binfmt_misc/spark-arm64 || return 0
  "${inside[@]}" mount -t binfmt_misc none /proc/sys/fs/binfmt_misc || fail "arm64 roots need Linux 6.7 or later"
  "${inside[@]}" tee /proc/sys/fs/binfmt_misc/register >/dev/null \
    <<<":spark-arm64:M::$magic:$mask:$(command -v qemu-aarch64-static):F"
}

# new_root SUITE ARCHITECTURE: sets `root` to a fresh copy of a minimal root, which is made once and kept.
new_root() {
  # shellcheck disable=SC2154  # from expect.sh
  local pristine=$pristine_roots/$1-$2 log=$scratch/debootstrap.log
  if [[ ! -d $pristine ]]; then
    echo "Making a minimal root of Debian $1 for $2"
    mkdir -p "$pristine_roots/debs"
    rm -rf "$pristine.partial"
    # The first stage makes device nodes, which a user namespace may not. The second runs the root's own programs, and
    # knows such a namespace as "lxc".
    unshare --mount debootstrap --foreign --variant=minbase --arch="$2" --cache-dir="$pristine_roots/debs" \
      "$1" "$pristine.partial" >"$log" || fail "debootstrap: $(tail -n 3 "$log")"
    container=lxc isolated chroot "$pristine.partial" /debootstrap/debootstrap --second-stage >"$log" ||
      fail "debootstrap: $(tail -n 3 "$log")"
    mv "$pristine.partial" "$pristine"
  fi
  root=$(mktemp -d "$scratch/root.XXXXXX")
  cp -a "$pristine/." "$root"
  cp -L /etc/hosts /etc/resolv.conf "$root/etc/"
  binds=()
}

# bind SOURCE TARGET: read-only, for each later in_root.
bind() {
  mkdir -p "$root$(dirname "$2")"
  if [[ -d $1 ]]; then mkdir -p "$root$2"; else touch "$root$2"; fi
  binds+=("$1" "$root$2")
}

# in_root [NAME=VALUE...] COMMAND...: with none of our environment, but for a proxy and a limit on parallel jobs.
in_root() {
  # shellcheck disable=SC2016  # for the inner shell
  isolated bash -ec '
    root=$1 && shift
    mount -t proc proc "$root/proc"
    mount --rbind /dev "$root/dev"
    mount --rbind /sys "$root/sys"
    while [[ $1 != -- ]]; do
      mount --bind -o ro "$1" "$2"
      shift 2
    done
    exec chroot "$root" env -i "${@:2}"' in_root "$root" "${binds[@]}" -- \
    PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root NCCL_SOCKET_IFNAME=lo ${http_proxy:+"http_proxy=$http_proxy"} \
    ${CMAKE_BUILD_PARALLEL_LEVEL:+"CMAKE_BUILD_PARALLEL_LEVEL=$CMAKE_BUILD_PARALLEL_LEVEL"} "$@"
}
