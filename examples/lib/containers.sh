# shellcheck shell=bash
# One container on each host, with the plugin in it, that lives no longer than the script. The caller sets $image.
# shellcheck source=examples/lib/hosts.sh
source "$(dirname "${BASH_SOURCE[0]}")/hosts.sh"

spare_interface=wlP9s9 # a Spark's Wi-Fi
plugin_flags=()        # for each host, the line that its own `spark-net docker-args` printed
secret=                # NAME=VALUE for every node, sent on standard input because `ps` shows command lines

# prepare_hosts: finds what is missing on any host before a container starts on one.
prepare_hosts() {
  local host flags
  [[ ${image?} == [[:alnum:]]* ]] || misused "${image@Q} is not the name of an image"
  find_addresses
  for host in "${hosts[@]}"; do
    flags=$(on "$host" spark-net docker-args </dev/null | tail -n 1) ||
      fail "'spark-net docker-args' failed on $host; install spark-net there, on the PATH that ssh gives"
    plugin_flags+=("$flags")
  done
  for host in "${hosts[@]}"; do
    on "$host" docker image inspect "$image" </dev/null &>/dev/null || on "$host" docker pull "$image" </dev/null ||
      fail "Docker on $host cannot get ${image@Q}; check the name, and that you are in the group docker there"
  done
  hold_lifeline
}

# Every container reads a pipe that only this script can write, and stops at its end. That end comes however the script
# dies. Through a second pipe, each node says how it ended.
hold_lifeline() {
  local folder
  folder=$(mktemp -d)
  mkfifo "$folder/lifeline" "$folder/endings"
  # shellcheck disable=SC2094  # both ends of one pipe
  exec 6<>"$folder/lifeline" 8<>"$folder/endings" 9<"$folder/endings"
  rm -r "$folder"
  trap 'exec 6>&-; wait' EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM
}

# in_container NAME=VALUE... -- COMMAND...: the container's first command. NGC's start-up script has run by now, and may
# have chosen a plugin of its own, so the variables are set again.
in_container() {
  local secret
  IFS= read -r secret || return
  [[ -z $secret ]] || export "${secret?}"
  while [[ $1 != -- ]]; do export "${1?}"; shift; done
  { cat; kill $$; sleep 20; kill -KILL $$; } <&0 &>/dev/null &
  "${@:2}" </dev/null
}

# bind_mount SOURCE TARGET: a value for --mount, which Docker reads as CSV.
bind_mount() { echo "type=bind,\"source=${1//\"/\"\"}\",target=$2"; }

# start_node RANK DOCKER_FLAG... -- FUNCTION ARGUMENT...: calls a function of this script in a new container.
start_node() {
  local rank=$1 host=${hosts[$1]} flags setting status=0 in_use
  # Under Ray, vLLM may copy the head's NCCL_* over a worker's, so NCCL gets one list that is right on every host.
  in_use=$(printf '%s\n' "${interfaces[@]}" | sort -u)
  local settings=(NCCL_NET_PLUGIN=spark NCCL_NET=spark "NCCL_SOCKET_IFNAME=${in_use//$'\n'/,}"
    "GLOO_SOCKET_IFNAME=${interfaces[rank]}" "${variables[@]}")
  read -ra flags <<<"${plugin_flags[rank]}"
  while shift && [[ $1 != -- ]]; do flags+=("$1"); done
  shift
  for setting in "${settings[@]}"; do flags+=(-e "$setting"); done
  (
    trap '' INT # Ctrl-C is for the script, which then waits for its containers to go.
    # A pipe for each node: ssh makes its input non-blocking, which would fail another reader of the same opening.
    exec < <(exec </dev/fd/6 6>&- 8>&-; printf '%s\n' "$secret"; exec cat) 6>&-
    on "$host" docker run --rm --init --interactive --gpus all --network host --ipc host "${flags[@]}" \
      --entrypoint bash "$image" -c "$(declare -f in_container "$1"); in_container \"\$@\"" "$1" \
      "${settings[@]}" -- "$@" 2>&1 8>&- | sed -u "s/^/$host: /" || status=$?
    echo "$host $status" >&8
  ) &
}

# await_nodes COUNT: returns once so many have ended well. The first failure ends the script, with that node's status.
await_nodes() {
  local left host status
  exec 8>&-
  for ((left = $1; left > 0; left--)); do
    read -r host status <&9 || fail "lost track of a node; stopping the others"
    if ((status != 0)); then
      echo "${0##*/}: $host ended with status $status; stopping the others" >&2
      exit "$status"
    fi
  done
}
