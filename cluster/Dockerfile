# From the top of the checkout:  docker build -f cluster/Dockerfile -t dpfci:0.1.0 .
# Use the Python release of the machine that runs the dpfci command.
ARG PYTHON=3.11
FROM python:${PYTHON}-slim

COPY pyproject.toml README.md /src/
COPY dpfci /src/dpfci
RUN pip install --no-cache-dir /src s3fs && rm -r /src && useradd --create-home dpfci
# KubeCluster starts its scheduler by this name, which distributed no longer installs.
RUN printf '#!/bin/sh\nexec dask scheduler "$@"\n' >/usr/local/bin/dask-scheduler \
    && chmod +x /usr/local/bin/dask-scheduler

USER dpfci
WORKDIR /home/dpfci
CMD ["dpfci", "--help"]
