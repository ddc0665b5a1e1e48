# shellcheck shell=bash
# Source this file to start the EVM nodes that the tests need, on loopback.
# PILLAR_TEST_ANVIL mines on every transaction, PILLAR_TEST_ANVIL_MANUAL only when told to.
# Stop them with: kill $PILLAR_TEST_ANVIL_PIDS

start_anvils() {
  local version=1.7.1
  local dir="${XDG_CACHE_HOME:-$HOME/.cache}/pillar/anvil-$version"
  local binary=("$dir"/node_modules/@foundry-rs/anvil-*/bin/anvil)
  if [ ! -x "${binary[0]}" ]; then
    npm install --prefix "$dir" --ignore-scripts --no-audit --no-fund "@foundry-rs/anvil@$version" || return
    binary=("$dir"/node_modules/@foundry-rs/anvil-*/bin/anvil)
  fi

  start_anvil PILLAR_TEST_ANVIL "${binary[0]}" &&
    start_anvil PILLAR_TEST_ANVIL_MANUAL "${binary[0]}" --no-mining
}

# start_anvil VARIABLE COMMAND... starts a node on a free port and exports its URL.
start_anvil() {
  local variable=$1 log address
  log=$(mktemp)
  "${@:2}" --host 127.0.0.1 --port 0 >"$log" 2>&1 &
  export PILLAR_TEST_ANVIL_PIDS="${PILLAR_TEST_ANVIL_PIDS:-} $!"
  for _ in $(seq 600); do
    address=$(sed -n 's/^Listening on //p' "$log")
    if [ -n "$address" ]; then
      export "$variable=http://$address"
      return
    fi
    sleep 0.1
  done
  echo "anvil did not start:" >&2
  cat "$log" >&2
  return 1
}

start_anvils
