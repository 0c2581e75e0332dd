# Sourced by .ci/run. `start_engine DIRECTORY` starts a Docker engine if none is running, and imports a base image.

BASE_IMAGE=tflite-forge-base:bookworm

start_engine() {
    if ! docker info >/dev/null 2>&1; then
        mkdir -p "$1"
        export DOCKER_HOST=${ENGINE_SOCKET:-unix://$1/docker.sock}
        # Builds need no network, so the engine gets no bridge and does not modify the firewall.
        dockerd --bridge=none --iptables=false --ip-forward=false --ip-masq=false --host="$DOCKER_HOST" \
            --data-root="$1/data" --exec-root="$1/run" --pidfile="$1/pid" >"$1/log" 2>&1 &
        engine_pid=$!
        for _ in $(seq 60); do
            docker info >/dev/null 2>&1 && break
            sleep 1
        done
        docker info >/dev/null || { cat "$1/log" >&2; return 1; }
    fi
    # A machine that reaches no image registry can still make a base from Debian's packages.
    if ! docker image inspect "$BASE_IMAGE" >/dev/null 2>&1; then
        mmdebstrap --quiet --variant=apt --keyring=/usr/share/keyrings/debian-archive-keyring.gpg bookworm - |
            docker import - "$BASE_IMAGE"
    fi
    export TFLITE_FORGE_BASE_IMAGE=$BASE_IMAGE
}

stop_engine() {
    if [ -n "${engine_pid:-}" ]; then
        kill "$engine_pid" && wait "$engine_pid" || true
    fi
}
