site_name: pomdp-learn
strict: true
use_directory_urls: false  # so that site/index.html works without a server
theme:
  name: readthedocs
  highlightjs: false  # which would be fetched from another site
extra_css: [css/tables.css]
hooks: [tools/manual.py]
markdown_extensions: [def_list]
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Home: index.md
  - How it works: how-it-works.md
  - Tutorials:
      - tutorial-log.md
      - sensors.md
      - tutorial-gymnasium.md
      - tutorial-live.md
  - Guides:
      - trust.md
      - own-rules.md
      - explaining.md
      - hidden-model.md
      - deciding.md
      - export.md
      - choosing.md
      - models.md
      - studies.md
  - Reference:
      - reference.md
      - api.md
      - glossary.md
      - logs.md
      - run-folders.md
      - saved-files.md
      - limits.md
      - changelog.md
  - Research:
      - papers.md
      - methods.md
      - benchmarks.md
  - Contributing:
      - architecture.md
