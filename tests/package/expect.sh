# shellcheck shell=bash
# A scratch folder and assertions for the tests of packaging. Source it. The first that fails ends the test.
set -euo pipefail
export LC_ALL=C NCCL_SOCKET_IFNAME=lo

# shellcheck disable=SC2034  # used by the tests
repository=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT

fail() {
  printf 'FAIL: %s\n' "$*" >&2
  exit 1
}

# expect_equal WHAT ACTUAL EXPECTED
expect_equal() { [[ $2 == "$3" ]] || fail "$1: expected '$3', found '$2'"; }

# expect_within WHAT TEXT PHRASE
expect_within() { [[ $2 == *"$3"* ]] || fail "$1: no '$3' in: $2"; }

# expect_refusal STATUS PHRASE COMMAND...: it exits with STATUS, says PHRASE on stderr and prints nothing else.
expect_refusal() {
  local status=0
  "${@:3}" >"$scratch/stdout" 2>"$scratch/stderr" || status=$?
  expect_within "${*:3}" "$(<"$scratch/stderr")" "$2"
  expect_equal "the status of ${*:3}" "$status" "$1"
  expect_equal "the output of ${*:3}" "$(<"$scratch/stdout")" ""
}
