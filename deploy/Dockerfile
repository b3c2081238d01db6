# From the repository's root: docker build --file deploy/Dockerfile --tag promptlathe:0.2.0 .

FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package promptlathe

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/lathe /usr/local/bin/
# For `lathe serve`. The cluster's roles keep nothing on disk.
RUN install --directory --owner 65532 --group 65532 /data
ENV LATHE_DATA_DIR=/data
USER 65532:65532
EXPOSE 7600 7601
ENTRYPOINT ["lathe"]
