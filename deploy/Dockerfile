# One image for the head, the workers and the driver. From the repository's root:
#
#     docker build -f deploy/Dockerfile -t isac-dist .
FROM python:3.14-slim

# KubeRay's probes call wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends tini wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 isac

COPY . /opt/isac-dist
RUN pip install --no-cache-dir --constraint /opt/isac-dist/requirements.lock "/opt/isac-dist[cluster]" \
    && install /opt/isac-dist/deploy/isac-start-or-resume /usr/local/bin/

USER 1000
WORKDIR /home/isac
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

# Without an init, the actors of a killed driver are never reaped.
ENTRYPOINT ["tini", "--"]
CMD ["isac", "--help"]
