FROM golang:1.26 AS build
ARG VERSION=devel
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN scripts/build "$VERSION" /callfold

# The program is static and carries its time zones. The base adds authorities, /tmp, and wget for health checks.
FROM alpine:3
COPY --from=build /callfold /usr/local/bin/callfold
USER 65532:65532
# On these addresses callfold starts only with a certificate, or with CALLFOLD_PLAINTEXT=true.
ENV CALLFOLD_GRPC=:7410 CALLFOLD_HTTP=:7411
EXPOSE 7410 7411
ENTRYPOINT ["callfold"]
CMD ["serve"]
