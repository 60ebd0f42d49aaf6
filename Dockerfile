# Any two images with the same Python, 3.11 or later. The builder has its venv module and a C compiler.
ARG BASE=docker.io/library/python:3.12-slim
ARG BUILDER=docker.io/library/python:3.12

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
RUN python3 -m venv /opt/pickwatch \
    && /opt/pickwatch/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && /opt/pickwatch/bin/pip uninstall --yes pip setuptools \
    && find /opt/pickwatch -type d -name tests -prune -exec rm -r {} +

FROM ${BASE}
COPY --from=build /opt/pickwatch /opt/pickwatch
COPY deploy/healthcheck.py /opt/
RUN install --directory --owner 10001 --group 10001 /var/lib/pickwatch

# With these addresses the sidecar starts only once it has PICKWATCH_TOKEN, or --allow-remote-writes.
ENV PATH=/opt/pickwatch/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    PICKWATCH_GRPC=0.0.0.0:4317 \
    PICKWATCH_HTTP=0.0.0.0:4318 \
    PICKWATCH_METRICS=0.0.0.0:9464 \
    PICKWATCH_STATE=/var/lib/pickwatch
USER 10001:10001
VOLUME /var/lib/pickwatch
EXPOSE 4317 4318 9464

HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python3", "/opt/healthcheck.py"]
ENTRYPOINT ["pickwatch"]
CMD ["serve"]
