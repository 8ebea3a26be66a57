# A refundnet node. BASE holds Python and, in /opt/dependencies, the libraries: see base.Dockerfile.
ARG BASE
FROM ${BASE}
ENV PYTHONPATH=/opt/refundnet:/opt/dependencies REFUNDNET_HOME=/var/lib/refundnet
# A new volume takes its owner from this folder.
COPY --chown=10001:10001 home /var/lib/refundnet
USER 10001:10001
CMD ["refundnet", "node", "run"]
# Last, so that a change to the source rebuilds one small layer.
COPY root /
