FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package isobar

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 847 isobar && install -d -o isobar /data /state
COPY --from=build /source/target/release/isobar /usr/local/bin/
COPY --chown=isobar datasets/data/flights.csv /data/
USER isobar
WORKDIR /data
ENTRYPOINT ["isobar"]
CMD ["demo"]
