# Caddy with the ard module. This file is untested: the project's checks build
# with the same xcaddy command, but not in Docker.
ARG CADDY_VERSION=2.11.9

FROM caddy:${CADDY_VERSION}-builder AS builder
COPY . /src/caddy-ard
RUN xcaddy build --output /usr/bin/caddy --with github.com/caddyard/caddy-ard@v0.0.0=/src/caddy-ard

FROM caddy:${CADDY_VERSION}
COPY --from=builder /usr/bin/caddy /usr/bin/caddy
