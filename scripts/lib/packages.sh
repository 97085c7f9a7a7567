# shellcheck shell=bash
# Installs missing Debian or Ubuntu packages. Source it.

# shellcheck disable=SC2034  # used by the scripts that source this file
build_packages=(g++ cmake ninja-build binutils libibverbs-dev libcli11-dev nlohmann-json3-dev libhwloc-dev libgtest-dev python3)

# as_root COMMAND...
as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "This needs root, and sudo is not installed. As root, run: $*" >&2
    return 1
  fi
}

# need_packages PACKAGE...
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so packages are not checked. Needed: $*" >&2
    return 0
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}
