ARG BASE=python:3.12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY proxy proxy
RUN python3 -m venv /opt/deepwarm \
    && /opt/deepwarm/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && /opt/deepwarm/bin/pip uninstall --yes pip

FROM ${BASE}
COPY --from=build /opt/deepwarm /opt/deepwarm
RUN useradd --uid 10001 --create-home deepwarm && install -d -o deepwarm -m 700 /data
USER 10001
# The dashboard's token is kept under /data, which can be written when the rest can't.
ENV PATH=/opt/deepwarm/bin:$PATH DEEPWARM_SERVER__HOST=0.0.0.0 XDG_STATE_HOME=/data
EXPOSE 8484
HEALTHCHECK --interval=30s --timeout=5s --start-period=10s CMD ["python3", "-c", \
    "import http.client as h, os, sys; c = h.HTTPConnection('127.0.0.1', os.getenv('DEEPWARM_SERVER__PORT', '8484')); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["deepwarm"]
CMD ["serve"]
