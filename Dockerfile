FROM python:3.11.7-slim-bookworm

# LightGBM needs OpenMP.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*

COPY . /opt/firstalarm
RUN pip install --no-cache-dir --constraint /opt/firstalarm/constraints.txt "/opt/firstalarm[boosting,dask,mongodb]"

RUN useradd --create-home firstalarm
USER firstalarm
WORKDIR /home/firstalarm
ENTRYPOINT ["firstalarm"]
