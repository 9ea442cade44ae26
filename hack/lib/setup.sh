# shellcheck shell=bash
# Installs what a fresh Debian or Ubuntu machine lacks.
# shellcheck source=hack/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# The oldest Go that builds the project and hack/tools, and the one that is fetched from go.dev.
oldest_go=1.26.3
fetched_go=1.26.8
debian_keyring=/usr/share/keyrings/debian-archive-keyring.gpg

apt_update() {
  as_root apt-get -qq update >&2 || say "apt-get update failed; going on with the lists that are there"
}

# need PROGRAM[:PACKAGE]...: installs the package of each program or absolute path that is missing.
need() {
  local item missing=()
  for item in "$@"; do
    [[ $item == /* && -e ${item%:*} ]] || have "${item%:*}" || missing+=("${item#*:}")
  done
  ((${#missing[@]})) || return 0
  have apt-get || die "install ${missing[*]}, then try again"
  say "Installing ${missing[*]}"
  mkdir -p "$cache"
  # apt-get update does not wait for another one, such as that of a script beside this.
  {
    flock -w 3600 8
    apt_update
    as_root DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
      apt-get -qq -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends "${missing[@]}" >&2 </dev/null 8>&-
  } 8>>"$cache/apt.lock"
}

# need_sshd installs sshd as a program for tests to start, and not as a service of the host.
need_sshd() {
  ! have sshd || return 0
  local units=(ssh.service ssh.socket)
  [[ ! -d /run/systemd/system ]] || as_root systemctl --quiet mask --runtime "${units[@]}"
  need sshd:openssh-server
  [[ ! -d /run/systemd/system ]] || as_root systemctl --quiet unmask --runtime "${units[@]}"
  ! have systemctl || as_root systemctl --quiet disable "${units[@]}"
}

need_ansible() {
  if have ansible-inventory; then
    return
  elif have micromamba; then
    cached ansible ansible-core install_ansible
    PATH=$PATH:$entry/exported
  elif can_be_root && have apt-get; then
    need ansible-inventory:ansible-core
  fi
}

# Only this one program goes on PATH, not the Python and OpenSSL that come with it.
install_ansible() {
  from_conda ansible-core "$1"
  mkdir "$1/exported"
  ln -s ../bin/ansible-inventory "$1/exported/"
}

# need_s3 gives the state store's tests their two S3 servers, which Debian 12 does not have.
need_s3() {
  if ! have micromamba; then
    say "Without micromamba, the state store is tested on S3 only if moto_server and weed are on PATH."
    return
  fi
  local packages=(moto=5.1.22 flask flask-cors seaweedfs=4.18)
  cached s3 "${packages[*]}" install_s3 "${packages[@]}"
  PATH=$PATH:$entry/exported
}

install_s3() {
  local folder=${*: -1}
  from_conda "$@"
  mkdir "$folder/exported"
  ln -s ../bin/moto_server ../bin/weed "$folder/exported/"
}

need_machine_tools() {
  need runc debootstrap "$debian_keyring":debian-archive-keyring \
    gpgv unshare:util-linux ip:iproute2 ssh:openssh-client slirp4netns
}

# need_machine_modules loads what the machines cannot load themselves, and a host without containers has not.
need_machine_modules() {
  local missing=()
  [[ -d /proc/sys/net/bridge ]] || missing+=(br_netfilter)
  [[ -d /sys/module/vxlan ]] || missing+=(vxlan)
  ((${#missing[@]})) || return 0
  need modprobe:kmod
  say "Loading the kernel modules ${missing[*]}"
  as_root modprobe -a "${missing[@]}"
}

need_go() {
  export CGO_ENABLED=0
  local version
  version=$(cd / && go env GOVERSION 2>/dev/null) || version=go0
  [[ $(printf '%s\n' "go$oldest_go" "$version" | sort -V | sed -n 1p) != "go$oldest_go" ]] || return 0
  if have micromamba; then
    cached go "conda $oldest_go" from_conda "go-nocgo>=$oldest_go"
    PATH=$entry/go/bin:$entry/bin:$PATH
  else
    cached go "$fetched_go" fetch_go
    PATH=$entry/go/bin:$PATH
  fi
  unset GOROOT
}

fetch_go() {
  local arch url
  [[ $(uname) != Linux ]] || need curl /etc/ssl/certs/ca-certificates.crt:ca-certificates
  arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  url=https://dl.google.com/go/go$fetched_go.$(uname | tr '[:upper:]' '[:lower:]')-$arch.tar.gz
  curl -fsSL --retry 3 --max-time 1800 -o "$1/go.tar.gz" "$url"
  [[ $(sha256 <"$1/go.tar.gz") == "$(curl -fsSL --retry 3 --max-time 60 "$url.sha256")" ]] ||
    die "$url does not match its published checksum; try again"
  tar -C "$1" -xzf "$1/go.tar.gz"
  rm "$1/go.tar.gz"
}
