FROM python:3.14-slim

WORKDIR /opt/hoped/source
COPY pyproject.toml constraints.txt README.md ./
COPY daemon daemon
COPY solver solver

# With Dask, the same image serves as the scheduler and the workers of a cluster. The aws extra logs in to MSK.
RUN python -m venv /opt/hoped/venv \
    && /opt/hoped/venv/bin/pip install --no-cache-dir --constraint constraints.txt ".[aws,dask]" \
    && install -d -o 10001 -g 10001 /var/lib/hoped

# All that is written outside the state folder goes to /tmp, so the root can be read-only.
ENV PATH=/opt/hoped/venv/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    PYTHONUNBUFFERED=1 \
    HOPED_LISTEN=0.0.0.0:8080

USER 10001:10001
WORKDIR /var/lib/hoped
EXPOSE 8080
ENTRYPOINT ["hoped"]
CMD ["run"]
