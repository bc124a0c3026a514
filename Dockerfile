# The scheduled job: docker run --rm -v bisector-cache:/cache -v bisector-out:/out bisector
FROM debian:trixie-20250811-slim AS system
# No bubblewrap: it cannot start under Docker's default profile, where Landlock confines instead.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates ccache g++ git make openssh-client python3 \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/* /usr/share/locale/* /usr/share/man/* \
    && find /usr/share/doc -type f ! -name copyright -delete

FROM system AS install
RUN apt-get update && apt-get install --yes --no-install-recommends python3-pip
# To renew these, for the Python of the base image and not your own:
# uv pip compile --python-version 3.13 --no-header --no-annotate pyproject.toml
RUN printf '%s\n' \
    annotated-doc==0.0.7 annotated-types==0.9.0 beautifulsoup4==4.15.0 certifi==2026.10.19.post1 \
    charset-normalizer==3.5.3 cmake==4.5.2 gitdb==4.0.12 gitpython==3.2.1 idna==3.22 \
    iniconfig==2.3.1 inotify-simple==2.0.1 jinja2==3.1.6 junitparser==5.0.3 markdown-it-py==4.4.0 \
    markupsafe==3.0.4 mdurl==0.1.2 ninja==1.13.2 numpy==2.6.0 packaging==26.4 platformdirs==4.16.0 \
    pluggy==1.7.0 psutil==7.2.2 py-rattler==0.30.0 pycxxfilt==1.2.0 pydantic==2.14.4 \
    pydantic-core==2.50.5 pygments==2.21.1 pytest==9.2.0 pyyaml==6.0.5 regex==2026.12.32 \
    requests==2.34.2 rich==15.0.0 shellingham==1.5.4 smmap==5.0.3 soupsieve==4.1.6 tenacity==9.2.1 \
    tomlkit==0.15.3 typer==0.31.1 typing-extensions==4.16.0 typing-inspection==0.4.5 \
    urllib3==2.8.1 uv==0.14.0 \
    > /pins.txt
# Such as --build-arg PIP_INDEX_URL=... for a mirror, and EXTRAS=[cluster] for a Dask worker.
ARG PIP_INDEX_URL
ARG EXTRAS
RUN python3 -m venv --without-pip /opt/bisector \
    && pip --python /opt/bisector/bin/python install --no-cache-dir --requirement /pins.txt \
    && cd /opt/bisector/lib/python3*/site-packages \
    && rm -rf cmake/data/bin/ccmake cmake/data/bin/cmake-gui cmake/data/share/*/Help \
        numpy/*/tests ../../../bin/ccmake
COPY . /source
RUN pip --python /opt/bisector/bin/python install --no-cache-dir --constraint /pins.txt \
    "/source${EXTRAS}"

FROM system
# A clone that is mounted at /repo belongs to a user of the host.
RUN useradd --uid 1000 --create-home bisector \
    && git config --system --add safe.directory /repo \
    && git config --system --add safe.directory /repo/.git \
    && install --directory --owner bisector --group bisector /cache /out
COPY --from=install /opt/bisector /opt/bisector
ENV PATH=/opt/bisector/bin:/usr/local/bin:/usr/bin:/bin \
    LANG=C.UTF-8 \
    BISECTOR_CACHE=/cache \
    BISECTOR_OUT=/out
# By number, so that Kubernetes can check runAsNonRoot.
USER 1000:1000
WORKDIR /home/bisector
VOLUME ["/cache", "/out"]
ENTRYPOINT ["bisector"]
CMD ["sweep"]
