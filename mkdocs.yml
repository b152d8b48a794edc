site_name: mtkit
site_description: From a raw corpus to a trained, scored and deployed translation model
use_directory_urls: false  # so that the pages also open from a folder, without a server

theme:
  name: readthedocs
  highlightjs: false  # the theme would load it from another host
extra_css: [site.css]

plugins: [search]
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
  requirements.txt

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.escapeall  # GitHub allows \< too
  - toc:
      permalink: true

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Task guides:
      - guides/crawl-to-corpus.md
      - guides/memory-to-model.md
      - guides/memory-to-files.md
      - guides/served-student.md
      - guides/model-to-service.md
      - guides/other-tools.md
      - guides/fairseq-scripts.md
  - "Reference: general": [commands.md, streams.md, project.md, scaling.md, benchmarks.md]
  - "Reference: corpora":
      - converting.md
      - aligning.md
      - filtering.md
      - checking.md
      - pairs.md
      - tokens-and-casing.md
      - subwords.md
      - vectors.md
  - "Reference: training":
      - training.md
      - gpu.md
      - augmentation.md
      - low-resource.md
      - unsupervised.md
      - phrase.md
      - recurrent.md
      - backends.md
      - tuning.md
      - adapting.md
      - distilling.md
  - "Reference: using a model":
      - translating.md
      - real-text.md
      - documents.md
      - terminology.md
      - language-models.md
      - simultaneous.md
      - scoring.md
      - exporting.md
      - serving.md
  - "Reference: programming": [python.md, extending.md, architecture.md]
