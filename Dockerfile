FROM python:3.14-slim AS build
RUN pip install --no-cache-dir uv && uv venv /opt/venv
ENV VIRTUAL_ENV=/opt/venv UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
WORKDIR /src

# Dependencies first, so that a change to the code does not fetch them again.
# On Linux the default torch is a CUDA build, gigabytes larger.
COPY pyproject.toml ./
RUN uv pip install --torch-backend cpu --requirements pyproject.toml --extra model
COPY . .
RUN uv pip install --no-deps .

FROM python:3.14-slim
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN useradd --create-home --uid 10001 triagewatch \
    && install -d -o triagewatch -g triagewatch -m 700 \
        /data /home/triagewatch/.cache /home/triagewatch/.cache/huggingface
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    TRIAGEWATCH_HOME=/data \
    HF_HOME=/home/triagewatch/.cache/huggingface \
    HF_HUB_DISABLE_TELEMETRY=1 \
    ORT_DISABLE_TELEMETRY=1
USER triagewatch
WORKDIR /home/triagewatch
ENTRYPOINT ["triagewatch"]
CMD ["--help"]
