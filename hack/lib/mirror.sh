# shellcheck shell=bash
# Builds the mirror of node software that the lab and the demo use.
# shellcheck source=hack/lib/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

default_kubernetes=$(sed -n 's/.*DefaultKubernetesVersion *= "\(.*\)".*/\1/p' "$checkout"/internal/spec/*.go)
mirror_source=upstream
! have micromamba || mirror_source=conda-forge
# No package has Calico's manifest, so a mirror from conda-forge gets it only from a copy beside the checkout.
calico_copy=$checkout/../shared/data/addons/calico

# need_mirror KUBERNETES_VERSION...: exports SLIPWAY_ASSETS and LAB_IMAGE, and sets
# kubernetes_tools to a folder with the default version's kubectl and, from conda-forge, kubeadm.
need_mirror() {
  local inputs=("$checkout"/test/lab/{mirror,archive}/*.go "$checkout/hack/lib/mirror.sh" "$checkout"/hack/tools/*/go.mod)
  [[ $mirror_source != upstream ]] || inputs+=("$checkout"/internal/assets/*.*)
  [[ ! -e $calico_copy/calico.yaml ]] || inputs+=("$calico_copy/calico.yaml")
  cached mirror "$mirror_source $default_kubernetes $* $(cat "${inputs[@]}" | sha256)" build_mirror "$*"
  export SLIPWAY_ASSETS=$entry/mirror LAB_IMAGE=lab.invalid/busybox:lab
  # shellcheck disable=SC2034 # the callers read it
  kubernetes_tools=$entry/tools
}

build_mirror() {
  local out=$2 version sources=()
  need_go
  cached debian-programs "busybox-static runc" fetch_debian_programs busybox-static runc
  local debian=$entry
  sources+=("busybox=$(<"$debian/busybox-static.version")=$debian/bin")
  for version in $1; do
    if [[ $mirror_source == upstream ]]; then
      sources+=("kubernetes=$version=")
    else
      cached "kubernetes-$version" conda from_conda --no-deps "kubernetes-"{client,node,server}"==$version"
      sources+=("kubernetes=$version=$entry/bin")
    fi
  done
  if [[ $mirror_source == conda-forge ]]; then
    # conda-forge's runc needs a newer libseccomp than the machines have.
    sources+=("runc=$(<"$debian/runc.version")=$debian/usr/sbin")
    add_conda_source cni-plugins 1.3.0 lib/cni
    add_conda_source coredns 1.8.4 bin
    add_go_source etcd go.etcd.io/etcd/server/v3
    add_go_source containerd github.com/containerd/containerd/v2
    add_go_source local-path github.com/rancher/local-path-provisioner
    add_go_source metrics-server sigs.k8s.io/metrics-server
    [[ ! -e $calico_copy/calico.yaml ]] || sources+=("calico=pinned=$calico_copy")
  else
    sources+=("calico=pinned=")
  fi
  say "Packing the mirror"
  go run -C "$checkout" ./test/lab/mirror "$mirror_source" "$out" "${sources[@]}"
}

add_conda_source() {
  cached "$1" "conda $2" from_conda --no-deps "$1==$2"
  sources+=("$1=$2=$entry/$3")
}

# add_go_source NAME MODULE: the programs of hack/tools/NAME, at the version that it pins for MODULE.
add_go_source() {
  local tools=$checkout/hack/tools/$1
  cached "$1" "$(cat "$tools"/go.{mod,sum})" build_go_tools "$tools"
  sources+=("$1=$(awk -v module="$2" '$1 == module && $2 {print substr($2, 2)}' "$tools/go.mod")=$entry")
}

build_go_tools() {
  go build -C "$1" -buildvcs=false -ldflags='-s -w' -o "$2/" tool
  # Go names etcd after its package.
  [[ ! -e $2/server ]] || mv "$2/server" "$2/etcd"
}

# fetch_debian_programs PACKAGE... FOLDER: a BUILD for cached.
# The programs must run on Debian 12 whatever this host is, so apt gets sources and lists of its own.
fetch_debian_programs() {
  local mirror package options packages=("${@:1:$#-1}")
  set -- "${@: -1}"
  have apt-get || die "the lab takes programs from Debian's packages, and this host has no apt-get; use Debian or Ubuntu"
  # shellcheck disable=SC2016 # apt expands this
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n '\|^https\?://|p' | sed -n 1p)
  cd "$1" || exit
  mkdir -p apt/{lists,cache,none}
  echo "deb [signed-by=$debian_keyring target=Packages] ${mirror:-http://deb.debian.org/debian} bookworm main" >apt/sources.list
  options=(-qq -o "Dir::Etc::SourceList=$1/apt/sources.list" -o "Dir::Etc::SourceParts=$1/apt/none" -o Dir::State::Status=/dev/null
    -o "Dir::State::Lists=$1/apt/lists" -o "Dir::Cache=$1/apt/cache" -o "APT::Sandbox::User=$(id -un)")
  apt-get "${options[@]}" update
  for package in "${packages[@]}"; do
    apt-get "${options[@]}" download "$package"
    dpkg-deb --field "$package"_*.deb Version | sed 's/^[0-9]*://; s/[-+].*//' >"$package.version"
    dpkg-deb --extract "$package"_*.deb .
  done
  rm -r apt ./*.deb
}

# need_addon_programs [full]: exports LAB_DEBIAN_PROGRAMS, with Prometheus and a registry, and for a full suite LAB_KUBE_ROUTER.
need_addon_programs() {
  need "$debian_keyring":debian-archive-keyring gpgv
  cached addon-programs "prometheus docker-registry" fetch_debian_programs prometheus docker-registry
  export LAB_DEBIAN_PROGRAMS=$entry/usr/bin
  [[ ${1:-} == full ]] || return 0
  need ipset iptables ip:iproute2
  cached kube-router "$(cat "$checkout"/hack/tools/kube-router/go.{mod,sum})" build_go_tools "$checkout/hack/tools/kube-router"
  export LAB_KUBE_ROUTER=$entry/kube-router
}
