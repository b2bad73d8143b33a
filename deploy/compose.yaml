# A Ray head, workers and PostgreSQL on one host. docs/clusters.md says how to use it.
x-ray: &ray
  image: isac-dist
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  shm_size: 1gb
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: "${RAY_AUTH_TOKEN:?set it to a long random text}"
    PGPASSWORD: "${PGPASSWORD:?set it to a long random text}"
    ISAC_STORE: postgresql://isac@postgres/isac

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: isac
      POSTGRES_PASSWORD: "${PGPASSWORD:?set it to a long random text}"
    ports:
      - "127.0.0.1:5432:5432"
    volumes:
      - store:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host=127.0.0.1 --username=isac
      interval: 5s
      retries: 24

  head:
    <<: *ray
    # 0.0.0.0 is the container's own network. The host publishes the port on its loopback alone.
    command: ray start --head --block --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0 --object-store-memory=500000000
    ports:
      - "127.0.0.1:8265:8265"
    depends_on:
      postgres:
        condition: service_healthy

  worker:
    <<: *ray
    command: ray start --block --address=head:6379 --num-cpus=${WORKER_CPUS:-2} --object-store-memory=500000000
    deploy:
      replicas: ${WORKERS:-2}
    depends_on:
      - head

volumes:
  store: {}
