site_name: mtkit
site_description: From a raw corpus to a trained, scored and deployed translation model
use_directory_urls: false  # so that the pages also open from a folder, without a server

theme:
  name: material
  font: false  # the theme would load its fonts from another host
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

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
  - pymdownx.superfences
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
  - Reference:
      - commands.md
      - streams.md
      - Corpora:
          - converting.md
          - aligning.md
          - filtering.md
          - checking.md
          - pairs.md
          - tokens-and-casing.md
          - subwords.md
          - vectors.md
      - Training:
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
      - Translating and deploying:
          - translating.md
          - real-text.md
          - documents.md
          - terminology.md
          - language-models.md
          - simultaneous.md
          - exporting.md
          - serving.md
      - scoring.md
      - project.md
      - scaling.md
      - Programming:
          - python.md
          - extending.md
          - architecture.md
      - benchmarks.md
