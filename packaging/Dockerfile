# From the project's root: docker build -f packaging/Dockerfile -t cosnotify .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed

FROM debian:bookworm-slim
# A fixed id keeps a volume readable by the next image.
RUN useradd --uid 10001 --user-group --no-create-home cosnotify \
    && install -d -o cosnotify -g cosnotify -m 0700 /var/lib/cosnotify
# The slim image has no authorities, and a database's certificate is checked against them.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /installed/bin/cosnotify /usr/local/bin/
USER 10001:10001
VOLUME /var/lib/cosnotify
# A container can publish only fixed ports. The admin API stays on its own loopback.
# The service starts once it is told who may use these: by `authenticate`, or by --allow-anonymous.
ENV COSNOTIFY_DATA_DIR=/var/lib/cosnotify \
    COSNOTIFY_IIOP=0.0.0.0:6809 \
    COSNOTIFY_NATIVE=0.0.0.0:7677 \
    COSNOTIFY_PORT_MAPPER=0.0.0.0:7676
EXPOSE 6809 7676 7677
ENTRYPOINT ["cosnotify"]
CMD ["serve"]
