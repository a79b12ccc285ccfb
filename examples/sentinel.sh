#!/usr/bin/env bash
# Starts a primary, two replicas and three Sentinels on this machine, until Ctrl-C.
# Usage: sentinel.sh [SIX PORTS]   Needs redis-server for the Sentinels.
set -euo pipefail
tallybit=${TALLYBIT:-$(dirname "$0")/../target/release/tallybit}
ports=("$@")
[[ ${#ports[@]} == 6 ]] || ports=(6380 6381 6382 26380 26381 26382)
command -v redis-server >/dev/null || { echo "redis-server is needed to run Sentinel" >&2; exit 1; }
[[ -x $tallybit ]] || { echo "run cargo build --release first" >&2; exit 1; }
home=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$home"' EXIT

for index in 0 1 2 3 4 5; do
  dir=$home/${ports[index]}
  mkdir "$dir"
  printf 'bind 127.0.0.1\nport %s\ndir "%s"\nlogfile log\n' "${ports[index]}" "$dir" >"$dir/redis.conf"
  if ((index < 3)); then
    echo 'appendonly yes' >>"$dir/redis.conf"
    ((index == 0)) || echo "replicaof 127.0.0.1 ${ports[0]}" >>"$dir/redis.conf"
    "$tallybit" "$dir/redis.conf" &
    echo "Tallybit on port ${ports[index]}: process $!, config $dir/redis.conf"
  else
    # Sentinel looks for new replicas only every ten seconds, so let them connect first.
    ((index > 3)) || sleep 1
    cat >>"$dir/redis.conf" <<END
sentinel monitor tallybit 127.0.0.1 ${ports[0]} 2
sentinel down-after-milliseconds tallybit 1000
sentinel failover-timeout tallybit 5000
END
    redis-server "$dir/redis.conf" --sentinel &
    echo "Sentinel on port ${ports[index]}"
  fi
done
echo "Kill the first process, then ask: redis-cli -p ${ports[3]} sentinel get-master-addr-by-name tallybit"
wait
