# From the repository's root: docker build -f deploy/docker/Dockerfile -t steptrace .
# It is built against glibc 2.28, so that /opt/steptrace can be copied into any training image.
FROM mambaorg/micromamba:2-debian12-slim AS build
USER root
WORKDIR /source
COPY . .
RUN PRESET=conda ./dev package
RUN mkdir /opt/steptrace && tar -xf build/packages/conda/*.tar.gz -C /opt/steptrace --strip-components 1

FROM debian:12-slim
COPY --from=build /opt/steptrace /opt/steptrace
COPY --from=build /source/build/tools/conda/ssl/cacert.pem /etc/ssl/certs/ca-certificates.crt
RUN install -d -o 65532 -g 65532 /var/lib/steptrace
ENV PATH=/opt/steptrace/bin:$PATH
USER 65532:65532
EXPOSE 7710 7711
ENTRYPOINT ["steptrace"]
CMD ["--help"]
