# The image that agents with `docker.enabled` run in. Add your project's toolchain in an image built on it.
FROM python:3.12-slim-bookworm

# The SDK's wheel carries the same Claude Code that Headway runs on the host.
ARG SDK_VERSION=0.2.205

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git openssh-client ripgrep \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir --no-deps --target /opt/sdk "claude-agent-sdk==${SDK_VERSION}" \
    && ln -s /opt/sdk/claude_agent_sdk/_bundled/claude /usr/local/bin/claude \
    && useradd --uid 1000 --create-home agent

USER agent
