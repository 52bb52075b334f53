# A scheduler and two workers on one Docker host. See docs/compose.md.

x-worker: &worker
  image: ${BOXFLEET_IMAGE:-boxfleet}
  restart: unless-stopped
  depends_on:
    scheduler: {condition: service_healthy}
  environment:
    BOXFLEET_SCHEDULER: https://scheduler:7878
    BOXFLEET_HOME: ${BOXFLEET_WORKERS_HOME:-/var/lib/boxfleet-workers}
    BOXFLEET_WORKER_CPUS: ${BOXFLEET_WORKER_CPUS:-2}
    BOXFLEET_WORKER_MEMORY: ${BOXFLEET_WORKER_MEMORY:-8g}
    BOXFLEET_WORKER_ADMIT: ${BOXFLEET_WORKER_ADMIT:-measured}
    # Boxes are the engine's, not Compose's, so `down` would leave them running.
    BOXFLEET_WORKER_GRACE: 5s
  stop_grace_period: 1m
  volumes:
    - ${BOXFLEET_ENGINE_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    # The engine mounts files from here into boxes, so the path is the same inside and out.
    - ${BOXFLEET_WORKERS_HOME:-/var/lib/boxfleet-workers}:${BOXFLEET_WORKERS_HOME:-/var/lib/boxfleet-workers}
    # The boxes' counters, which tell a kill for memory from a failure.
    - /sys/fs/cgroup:/sys/fs/cgroup:ro
    - scheduler:/scheduler:ro

services:
  scheduler:
    image: ${BOXFLEET_IMAGE:-boxfleet}
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${BOXFLEET_BASE:-debian:12-slim}
    command: [scheduler, --listen, "0.0.0.0:7878"]
    user: "7878:7878"
    cap_drop: [ALL]
    restart: unless-stopped
    ports:
      - ${BOXFLEET_PUBLISH:-127.0.0.1:7878}:7878
    volumes:
      - scheduler:/var/lib/boxfleet
    healthcheck:
      test: [CMD, boxfleet, hosts, --scheduler, "https://127.0.0.1:7878", --token-file, /var/lib/boxfleet/client.token]
      interval: 10s
      start_period: 2m

  worker-1:
    <<: *worker
    command: [worker, --name, worker-1, --token-file, /scheduler/worker.token]

  worker-2:
    <<: *worker
    command: [worker, --name, worker-2, --token-file, /scheduler/worker.token]

volumes:
  scheduler:
