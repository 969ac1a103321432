# One image holds the operator and the worker: docker build -t culvert:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN ./dev build && scripts/rootfs.sh target/release /rootfs \
  && python3 scripts/notices.py >/rootfs/usr/share/doc/culvert/THIRD-PARTY.txt

FROM scratch
COPY --from=build /rootfs /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["culvert"]
