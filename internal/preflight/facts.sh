#!/bin/sh
# Prints what Slipway must know of a host, in sections, and changes nothing.
# A section that cannot be read stays empty.
exec 2>/dev/null

section() { printf '\n@@ %s\n' "$1"; }
# Without a process for each file, since this runs before every command.
show() { [ -r "$1" ] && while IFS= read -r line || [ -n "$line" ]; do printf '%s\n' "$line"; done <"$1"; }
existing() { for path; do [ -e "$path" ] && printf '%s\n' "$path"; done; }

section time; date +%s.%N
section os-release; show /etc/os-release
section arch; uname -m
section glibc; getconf GNU_LIBC_VERSION
# Cloned machines share a machine ID, and containers share a boot ID.
section instance; show /proc/sys/kernel/random/boot_id; readlink /proc/self/ns/net
section status; grep -hE '^(MemTotal|CapBnd):' /proc/meminfo /proc/self/status
section disks; df -Pk /opt/ /var/lib/ || df -Pk / /var/lib/
section addresses; ip -o -4 address show
section routes; ip -4 route show
section listeners; ss -Hlntup
# sudo drops this variable, and a process above it still has it.
section login
pid=$$
while [ "${pid:-0}" -gt 1 ] && [ -z "${SSH_CONNECTION:-}" ]; do
  SSH_CONNECTION=$(grep -azm1 '^SSH_CONNECTION=' "/proc/$pid/environ" | tr -d '\0')
  pid=$(sed -n 's/^PPid:[[:space:]]*//p' "/proc/$pid/status")
done
echo "${SSH_CONNECTION#*=}"

for file in /etc/resolv.conf /run/systemd/resolve/resolv.conf /run/NetworkManager/no-stub-resolv.conf; do
  section "$file"; show "$file"
done

section programs
for program in apt-get dnf nft iptables modprobe mkfs.ext4 ip ss apparmor_parser containerd dockerd; do
  command -v "$program" >/dev/null && echo "$program"
done

section flags
[ -d /run/systemd/system ] && echo systemd
[ -e /sys/fs/cgroup/cgroup.controllers ] || echo cgroup-v1
[ -e /run/systemd/container ] && echo container
[ -e /sys/fs/selinux/enforce ] && echo selinux
[ "$(show /sys/module/apparmor/parameters/enabled)" = Y ] && echo apparmor
[ -d /run/NetworkManager ] && echo network-manager
[ -e /run/containerd/containerd.sock ] || [ -d /var/lib/containerd/io.containerd.metadata.v1.bolt ] ||
  [ -e /etc/systemd/system/containerd.service ] && echo containerd
[ -d /var/lib/etcd/member/wal ] && echo etcd-data
grep -q ' /var/lib/etcd ' /proc/self/mounts && echo etcd-mount
[ -e /run/cloud-init/status.json ] && [ ! -e /run/cloud-init/result.json ] && echo cloud-init-running
[ -x /opt/slipway/bin/slipway-node ] && echo agent
case $(show /etc/ufw/ufw.conf) in *ENABLED=yes*) command -v ufw >/dev/null && echo ufw ;; esac

section firewalld
if command -v firewall-cmd >/dev/null && systemctl -q is-active firewalld; then
  firewall-cmd --get-default-zone
  firewall-cmd --get-active-zones
fi

section modules
for module in overlay br_netfilter vxlan; do
  [ -d "/sys/module/$module" ] || { [ "$module" = br_netfilter ] && [ -d /proc/sys/net/bridge ]; } ||
    { [ ! -e /run/systemd/container ] && modprobe -qn "$module"; } || echo "$module"
done

section cluster-files
existing /etc/kubernetes/*.conf /etc/kubernetes/*.env /etc/kubernetes/manifests/* /etc/kubernetes/pki/ca.crt \
  /etc/kubernetes/ssl/ca.crt /srv/kubernetes /etc/etcd.env /var/lib/etcd/member \
  /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeconfig /var/lib/kubelet/pods/* \
  /var/lib/rancher/k3s /var/lib/rancher/rke2 /var/lib/k0s /var/snap/microk8s/current \
  /etc/cni/net.d/0*.conf* /etc/cni/net.d/10-[a-r]*.conf* /etc/slipway/pki
for unit in kubelet etcd kube-apiserver kube-proxy; do
  existing "/etc/systemd/system/$unit.service" "/usr/lib/systemd/system/$unit.service"
done

section identity; show /var/lib/slipway/identity.json
section agents; existing /opt/slipway/assets/slipway-node-*/bin/slipway-node
section lock
if [ -e /run/slipway/lock ]; then
  # The session of a command that was just killed needs a moment to end.
  flock --shared --wait 3 /run/slipway/lock true ||
    { grep -q '^the last step' /run/slipway/lock && flock --shared --wait 40 /run/slipway/lock true; } || show /run/slipway/lock
fi
section end
