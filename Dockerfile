# Untested: this image has never been built or run. docs/from-guardian.md says how it is meant to be used.

FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package callward-cli

# It has no Node or Python. For servers with a `command`, copy the binary into an image that does.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 callward \
    && install --directory --owner callward --mode 700 /var/lib/callward
COPY --from=build /source/target/release/callward /usr/local/bin/callward
USER callward
ENV CALLWARD_HOME=/var/lib/callward CALLWARD_CONFIG=/etc/callward/config.json
VOLUME /var/lib/callward
EXPOSE 8000
ENTRYPOINT ["callward"]
# This is not a loopback address, so the config must have `serve.apiKeys` or `serve.jwt`.
CMD ["serve", "--listen", "0.0.0.0:8000"]
