# Two images: docker build --target operator .   and   docker build --target engine .
# BASE is any Debian 12 image with Python 3.11 or later and its venv module.
ARG BASE=python:3.12-slim-bookworm

FROM ${BASE} AS common
RUN python3 -m venv /opt/envelope/venv \
 && useradd --uid 185 --user-group --home-dir /opt/envelope/work --create-home envelope
ENV PATH=/opt/envelope/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 LANG=C.UTF-8
RUN pip install "pip>=25.1"
COPY pyproject.toml constraints.txt README.md /source/
COPY spark_app /source/spark_app
COPY operator /source/operator

FROM common AS operator
RUN pip install --constraint /source/constraints.txt --group /source/pyproject.toml:operator \
 && pip install --no-deps /source
USER 185
ENTRYPOINT ["envelope-operator"]
CMD ["run"]

FROM common AS engine
RUN apt-get update \
 && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps tini \
 && rm -rf /var/lib/apt/lists/*
RUN pip install --constraint /source/constraints.txt /source \
 && ln -s "$(python -c 'import pyspark; print(pyspark.__path__[0])')" /opt/spark \
 && python -c 'from envelope_engine.runtime.jars import install_all; install_all()'
COPY spark_app/driver.py spark_app/entrypoint.sh /opt/envelope/
ENV SPARK_HOME=/opt/spark
USER 185
WORKDIR /opt/envelope/work
ENTRYPOINT ["tini", "-s", "--", "/opt/envelope/entrypoint.sh"]
