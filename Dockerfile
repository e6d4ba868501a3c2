# Two images: docker build --target operator .   and   docker build --target engine .
# A base is any Debian 12 image with Python 3.11 or later and its venv module. BASE sets both.
ARG BASE=python:3.12-slim-bookworm
ARG OPERATOR_BASE=${BASE}
ARG ENGINE_BASE=${BASE}

FROM ${OPERATOR_BASE} AS operator
ENV PATH=/opt/envelope/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 LANG=C.UTF-8
COPY pyproject.toml constraints.txt /source/
RUN python3 -m venv /opt/envelope/venv && pip install "pip>=25.1" \
 && pip install --constraint /source/constraints.txt --group /source/pyproject.toml:operator \
 && useradd --uid 185 --user-group envelope
COPY README.md /source/
COPY spark_app /source/spark_app
COPY operator /source/operator
RUN pip install --no-deps /source
USER 185
ENTRYPOINT ["envelope-operator"]
CMD ["run"]

FROM ${ENGINE_BASE} AS engine
ENV PATH=/opt/envelope/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 LANG=C.UTF-8 SPARK_HOME=/opt/spark
RUN apt-get update \
 && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps tini \
 && rm -rf /var/lib/apt/lists/* \
 && python3 -m venv /opt/envelope/venv \
 && useradd --uid 185 --user-group --home-dir /opt/envelope/work --create-home envelope
# The dependencies, with every extra, come first, so that a change to the code does not fetch them again.
COPY pyproject.toml constraints.txt /source/
RUN python -c 'import sys, tomllib; project = tomllib.load(sys.stdin.buffer)["project"]; \
      print(*sum(project["optional-dependencies"].values(), project["dependencies"]), sep="\n")' \
      </source/pyproject.toml | pip install --constraint /source/constraints.txt --requirement /dev/stdin \
 && ln -s "$(python -c 'import pyspark; print(pyspark.__path__[0])')" /opt/spark
COPY README.md /source/
COPY spark_app /source/spark_app
COPY operator /source/operator
ARG ENVELOPE_MAVEN_MIRROR
# The download trusts what the base image trusts, as it must behind a proxy.
RUN pip install --no-deps /source \
 && REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt python -c 'from envelope_engine.runtime.jvm.jars import install_all; install_all()'
COPY spark_app/driver.py spark_app/entrypoint.sh /opt/envelope/
USER 185
WORKDIR /opt/envelope/work
ENTRYPOINT ["tini", "-s", "--", "/opt/envelope/entrypoint.sh"]
