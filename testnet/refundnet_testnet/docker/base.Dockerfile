# Python and refundnet's libraries, at the versions installed beside the command that builds this.
ARG PYTHON_IMAGE
FROM ${PYTHON_IMAGE}
COPY requirements.txt /opt/requirements.txt
# The list is complete. Without --no-deps, libp2p would ask for a fastecdsa that needs a compiler.
RUN ["python", "-m", "pip", "install", "--no-cache-dir", "--no-deps", "--target=/opt/dependencies", "--requirement=/opt/requirements.txt"]
