# What jobs run in under `--sdm conda`: enough for the default suite. Add your workloads' libraries.
# The pins are those of requirements.txt.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - pip:
      - detect-secrets==1.5.0
      - gymnasium==1.3.0
      - gymnax==1.1.0
      - jax==0.10.2
      - jaxlib==0.10.2
      - Jinja2==3.1.6
      - matplotlib==3.11.2
      - msgspec==0.23.0
      - numba==0.68.1
      - numpy==2.4.6
      - nvidia-ml-py==13.620.70
      - packaging==25.0
      - pandas==3.1.2
      - psutil==7.2.2
      - py-spy==0.4.4
      - pyarrow==27.0.0
      - pydantic==2.14.4
      - python-dotenv==1.2.5
      - PyYAML==6.0.5
      - rich==15.0.0
      - scipy==1.17.1
      - torch==2.13.0
