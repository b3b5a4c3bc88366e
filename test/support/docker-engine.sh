# Runs a private Docker engine until standard input closes. Needs root.
# Arguments: the unpacked packages, an empty folder for its socket, and the group that may use the socket.
# It has its own network, mounts and processes, and keeps its data in memory, so nothing of it outlasts this script.
set -eu
programs=$1 folder=$2 group=$3
export PATH="$programs/usr/bin:$programs/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
cgroup=tidemark-test-$(basename "$folder")

if [ $$ != 1 ]; then
  trap '' INT
  unshare --net --mount --pid --fork --kill-child --mount-proc --propagation private sh "$0" "$@" || true
  for made in "/sys/fs/cgroup/$cgroup" /sys/fs/cgroup/*/"$cgroup"; do
    if [ -d "$made" ]; then find "$made" -depth -type d -exec rmdir {} +; fi
  done
  exit
fi

mount -t tmpfs tmpfs /run
printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n' > /run/containerd.toml
# Version 20 would otherwise write a key into /etc/docker.
case $(dockerd --version) in
  *" 20."*) echo '{"deprecated-key-path": "/run/key.json"}' ;;
  *) echo '{}' ;;
esac > /run/daemon.json
containerd --config /run/containerd.toml --root /run/containerd-data --state /run/containerd --address /run/containerd.sock &
until [ -S /run/containerd.sock ]; do kill -0 $!; sleep 0.02; done
dockerd --config-file /run/daemon.json --host "unix://$folder/docker.sock" --group "$group" --pidfile /run/docker.pid \
  --containerd /run/containerd.sock --data-root /run/docker-data --exec-root /run/docker \
  --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/$cgroup" \
  --iptables=false --ip6tables=false --ip-forward=false --ip-masq=false --bridge=none || echo "The engine has ended." &
read -r _ || true
