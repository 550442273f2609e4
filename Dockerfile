FROM rust:1-slim-bookworm AS rust

FROM python:3.11-slim-bookworm AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH
WORKDIR /src
COPY . .
# The constraints are the versions that the tests run with. pip also compiles the bytecode, which
# the read-only container could not do, and without which every start takes seconds longer.
RUN python -m venv /opt/muster \
    && /opt/muster/bin/pip install --no-cache-dir --constraint requirements-dev.txt .

FROM python:3.11-slim-bookworm
COPY --from=build /opt/muster /opt/muster
ENV PATH=/opt/muster/bin:$PATH
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["muster"]
CMD ["run", "--listen=:8080"]
