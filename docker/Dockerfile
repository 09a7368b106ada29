# One image for a party's node, engine and workers. Build it from the repository's root.
ARG RUST_IMAGE=rust:1-slim-bookworm
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

# Only a change in native/ repeats this stage. The extensions use Python's stable ABI, so it needs no Python.
FROM ${RUST_IMAGE} AS native
COPY native /native
RUN cd /native \
    && PYO3_NO_PYTHON=1 PYO3_BUILD_EXTENSION_MODULE=1 cargo build --release --locked \
    && mkdir -p /extensions/common /extensions/offline \
    && cp target/release/lib_algebra.so /extensions/common/_algebra.abi3.so \
    && cp target/release/lib_modexp.so /extensions/offline/_modexp.abi3.so \
    && rm -rf target

FROM ${PYTHON_IMAGE} AS build
COPY requirements.lock /
# The lock file lists the test tools too. All are downloaded and checked by hash, but only what is needed is installed.
RUN python -m venv /tools \
    && /tools/bin/pip download --quiet --no-cache-dir --require-hashes -r /requirements.lock --dest /wheels \
    && /tools/bin/pip install --quiet --no-index --find-links /wheels --upgrade setuptools
COPY . /source
# Without setuptools-rust the wheel holds only the Python code, and the extensions are added below.
RUN /tools/bin/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir /wheels /source \
    && python -m venv --without-pip /opt/triplemint \
    && /tools/bin/pip --python /opt/triplemint/bin/python install --quiet --no-index --find-links /wheels triplemint
COPY --from=native /extensions /extensions
RUN cp -r /extensions/. /opt/triplemint/lib/python3.*/site-packages/triplemint/ \
    && cp /source/docker/bin/* /opt/triplemint/bin/ \
    && cp -r /source/examples /opt/triplemint/

FROM ${PYTHON_IMAGE}
# A new volume takes its owner from these folders.
RUN useradd --uid 10001 --user-group --home-dir /party triplemint \
    && install -d -o triplemint -g triplemint -m 700 /party /worker /cards
COPY --from=build /opt/triplemint /opt/triplemint
ENV PATH=/opt/triplemint/bin:$PATH OPENBLAS_NUM_THREADS=1
USER 10001:10001
HEALTHCHECK --interval=10s --timeout=10s --start-period=120s CMD ["triplemint-health"]
CMD ["triplemint", "--help"]
