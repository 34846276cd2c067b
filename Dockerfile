FROM python:3.11-slim AS build
RUN python -m venv /opt/cmdpkit
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
COPY app app
COPY worker worker
COPY migrations migrations
RUN /opt/cmdpkit/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home cmdpkit && install -d -o cmdpkit /data /kernels
COPY --from=build /opt/cmdpkit /opt/cmdpkit
ENV PATH=/opt/cmdpkit/bin:$PATH \
    CMDPKIT_HOST=0.0.0.0 \
    CMDPKIT_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/kernels
USER 10001
WORKDIR /data
# Kernels are compiled for the processor that builds the image. On another kind, a worker compiles its own.
RUN cmdpkit warm-up
EXPOSE 8000
CMD ["cmdpkit", "serve"]
