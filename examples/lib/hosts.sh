# shellcheck shell=bash
# The command line that the examples share, and running commands on their hosts. Source it after setting $usage.

readonly max_hosts=64
hosts=()
variables=()     # NAME=VALUE for every node
interface=enP7s7 # a Spark's 10 GbE port
spare_interface= # for a host that has no address on that one

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

misused() {
  printf '%s\n' "${0##*/}: $*" "${usage:?}" >&2
  exit 2
}

# read_command_line ARGUMENT...: fills $hosts and $variables, and $rest with what follows --. Other options go to the
# caller's `take_option NAME VALUE`, or to its `take_flag NAME` if it has one. Each fails for a name that it lacks.
read_command_line() {
  while (($#)) && [[ $1 != -- ]]; do
    if [[ $1 == -h || $1 == --help ]]; then
      echo "$usage"
      exit 0
    elif [[ $1 != -* ]]; then
      add_host "$1"
    elif ! { declare -F take_flag >/dev/null && take_flag "$1"; }; then
      (($# > 1)) || misused "${1@Q} is not an option, or lacks its value"
      take_shared_option "$1" "$2" || take_option "$1" "$2" || misused "${1@Q} is not an option"
      shift
    fi
    shift
  done
  ((${#hosts[@]} > 1)) || misused "name two hosts or more"
  # shellcheck disable=SC2034  # for the caller
  rest=("${@:2}")
}

take_shared_option() {
  case $1 in
    --interface)
      [[ $2 =~ ^[[:alnum:]][[:alnum:]_.-]{0,14}$ ]] || misused "${2@Q} is not the name of an interface"
      interface=$2 spare_interface=
      ;;
    -e)
      [[ $2 =~ ^[[:alpha:]_][[:alnum:]_]*= ]] || misused "-e takes NAME=VALUE, not ${2@Q}"
      variables+=("$2")
      ;;
    *) return 1 ;;
  esac
}

# mpirun gives , and : a meaning in host names, and passes the names through a shell.
add_host() {
  [[ $1 =~ ^[[:alnum:]][[:alnum:]_.-]{0,252}$ ]] ||
    misused "${1@Q} is not a host name or an IPv4 address; a user or a port belongs in ~/.ssh/config"
  [[ " ${hosts[*]} " != *" $1 "* ]] || misused "$1 is named twice"
  ((${#hosts[@]} < max_hosts)) || misused "name at most $max_hosts hosts"
  hosts+=("$1")
}

# on HOST COMMAND...: ssh joins its arguments for a shell to split again, so each is quoted first.
on() {
  local host=$1 word line=
  shift
  if [[ $host == localhost || $host == "$HOSTNAME" ]]; then
    "$@"
    return
  fi
  for word; do line+=" '${word//\'/\'\\\'\'}'"; done
  ssh -T -o BatchMode=yes -o ConnectTimeout=10 -o ServerAliveInterval=10 -- "$host" "$line"
}

# call_on HOST FUNCTION ARGUMENT...: runs a function of this script there, so that no file has to be copied.
call_on() { on "$1" bash -c "$(declare -f "$2"); \"\$@\"" "${0##*/}" "${@:2}" </dev/null; }

# first_address INTERFACE...: prints the first of them that has an address, and that address.
first_address() {
  local name
  for name; do ip -4 -o address show dev "$name" scope global 2>/dev/null; done |
    awk '{ sub("/.*", "", $4); print $2, $4; exit }'
}

# find_addresses: fills $interfaces and $addresses with each host's management interface and its address.
find_addresses() {
  local host found address tried=$interface${spare_interface:+ or $spare_interface}
  interfaces=() addresses=()
  for host in "${hosts[@]}"; do
    # A login script may print first.
    found=$(call_on "$host" first_address "$interface" ${spare_interface:+"$spare_interface"} | tail -n 1) ||
      fail "cannot log in to $host; 'ssh $host true' must work without a question"
    address=${found#* }
    [[ $address =~ ^[0-9]+(\.[0-9]+){3}$ ]] ||
      fail "$host has no IPv4 address on $tried; name the management interface with --interface (Wi-Fi is wlP9s9)"
    [[ " ${addresses[*]} " != *" $address "* ]] || fail "$host, at $address, is already named in another way"
    interfaces+=("${found%% *}") addresses+=("$address")
  done
}
