# shellcheck shell=bash
# Source this file to get a throw-away PostgreSQL on loopback. It installs Debian's
# package if there is none, reuses the cluster of an earlier run, and exports
#   PILLAR_TEST_POSTGRES      the cluster's URL
#   PILLAR_TEST_POSTGRES_BIN  where initdb and postgres are, for tests that kill a cluster
# pillar_postgres_stop stops the cluster and deletes it.

pillar_postgres_dir=${TMPDIR:-/tmp}/pillar-postgres-$EUID

# PostgreSQL refuses to run as root.
pillar_postgres_as_owner() {
  if ((EUID == 0)); then (cd / && runuser -u postgres -- "$@"); else "$@"; fi
}

pillar_postgres_ctl() {
  pillar_postgres_as_owner "$PILLAR_TEST_POSTGRES_BIN/pg_ctl" --silent -D "$pillar_postgres_dir/data" "$@"
}

pillar_postgres_install() {
  local sudo=() programs
  ((EUID == 0)) || sudo=(sudo)
  if ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
    "${sudo[@]}" apt-get update -qq || return
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends postgresql || return
  fi
  programs=$(compgen -G '/usr/lib/postgresql/*/bin/initdb' | sort -V | tail -n 1)
  export PILLAR_TEST_POSTGRES_BIN=${programs%/*}
}

pillar_postgres_start() {
  local dir=$pillar_postgres_dir port=${PILLAR_TEST_POSTGRES_PORT:-$((15432 + EUID % 10000))}
  if ! pillar_postgres_ctl status &>/dev/null; then
    rm -rf "$dir" && mkdir -m 700 "$dir" || return
    od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$dir/password"
    echo "postgres://pillar:$(<"$dir/password")@127.0.0.1:$port/postgres?sslmode=disable" >"$dir/url"
    ((EUID != 0)) || chown -R postgres "$dir"
    pillar_postgres_as_owner "$PILLAR_TEST_POSTGRES_BIN/initdb" -D "$dir/data" --no-sync --locale=C --encoding=UTF8 \
      --username=pillar --pwfile="$dir/password" --auth=scram-sha-256 >/dev/null || return
    pillar_postgres_ctl start --log="$dir/log" \
      -o "-c listen_addresses=127.0.0.1 -c port=$port -c unix_socket_directories=" || { cat "$dir/log" >&2; return 1; }
  fi
  PILLAR_TEST_POSTGRES=$(<"$dir/url")
  export PILLAR_TEST_POSTGRES
}

pillar_postgres_stop() {
  pillar_postgres_ctl stop --mode=immediate && rm -rf "$pillar_postgres_dir"
  unset PILLAR_TEST_POSTGRES
}

pillar_postgres_install && pillar_postgres_start
