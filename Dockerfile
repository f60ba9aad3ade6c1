FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/skerry
COPY . /source
# As constraints, the pins hold without bringing in the tools for development.
RUN /opt/skerry/bin/pip install --no-cache-dir --constraint /source/requirements.txt /source

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libseccomp2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 8420 --create-home skerry \
    && install --directory --owner skerry --group skerry --mode 700 /var/lib/skerry /srv/files
COPY --from=build /opt/skerry /opt/skerry
ENV PATH=/opt/skerry/bin:$PATH SKERRY_HOME=/var/lib/skerry SKERRY_LOG_FORMAT=json
USER 8420
WORKDIR /home/skerry
EXPOSE 8420
CMD ["skerry", "serve", "--host", "0.0.0.0"]
