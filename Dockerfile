FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w" -o /callfold ./cmd/callfold

# The binary loads the C library, so the base cannot be empty.
FROM debian:stable-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /callfold /usr/local/bin/callfold
USER 65532:65532
# On these addresses callfold starts only with a certificate, or with CALLFOLD_PLAINTEXT=true.
ENV CALLFOLD_GRPC=:7410 CALLFOLD_HTTP=:7411
EXPOSE 7410 7411
ENTRYPOINT ["callfold"]
CMD ["serve"]
