# `make image` prepares this file's context: the three controllers as static binaries, and a CA bundle.
FROM scratch

ARG VERSION
LABEL org.opencontainers.image.title="machine-handover" \
      org.opencontainers.image.description="Controllers that move OpenShift nodes between Machine API and Cluster API" \
      org.opencontainers.image.source="https://github.com/machine-handover/machine-handover" \
      org.opencontainers.image.version="${VERSION}"

COPY LICENSE /licenses/LICENSE
COPY ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY sync migrate mapi-machine /usr/bin/

# A number, so that the kubelet can check runAsNonRoot. OpenShift assigns its own.
USER 65532:65532
