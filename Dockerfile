FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path . --root /out

# With glibc, because the agent loads NVIDIA's library at run time.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/foresail /usr/local/bin/foresail
ENTRYPOINT ["foresail"]
