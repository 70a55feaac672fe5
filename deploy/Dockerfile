# From the repository's root: docker build -f deploy/Dockerfile -t effortgate:0.1.0 .
FROM python:3.11-slim AS build
WORKDIR /src
COPY LICENSE README.md pyproject.toml ./
COPY proxy proxy
RUN python3 -m venv /opt/effortgate \
 && /opt/effortgate/bin/pip install --no-cache-dir ".[postgres,otel]" \
 && /opt/effortgate/bin/pip uninstall --yes pip setuptools
# The server never downloads the tokenizer's data itself.
ENV TIKTOKEN_CACHE_DIR=/opt/effortgate/tiktoken
RUN /opt/effortgate/bin/python -c "import tiktoken; tiktoken.get_encoding('o200k_base')"

FROM python:3.11-slim
COPY --from=build /opt/effortgate /opt/effortgate
RUN install -d -o 10001 -g 10001 -m 700 /data
ENV PATH=/opt/effortgate/bin:/usr/local/bin:/usr/bin:/bin \
    TIKTOKEN_CACHE_DIR=/opt/effortgate/tiktoken \
    EFFORTGATE_DATA_DIR=/data \
    EFFORTGATE_HOST=0.0.0.0
USER 10001:10001
VOLUME /data
EXPOSE 8484
ENTRYPOINT ["effortgate"]
CMD ["serve"]
