site_name: triplemint
site_description: Multiparty computation as a service
site_dir: build/site
hooks: [tools/mkdocs_hooks.py]

# A broken link or anchor, or a page that is missing from the navigation, fails the build.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  # The theme's own fonts would be loaded from another host.
  font: false
  features: [content.code.copy, navigation.footer, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal

plugins:
  - search:
      # Also split at punctuation, so that `sqrt` finds `tm.sqrt(x)`.
      separator: '[\s\-.,:;/()\[\]=]+'

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - Home: index.md
  - tutorial.md
  - security.md
  - glossary.md
  - Guide:
      - guide/programs.md
      - guide/tables.md
      - guide/input-files.md
      - guide/statistics.md
      - guide/examples.md
      - guide/choosing-a-protocol.md
      - guide/precision.md
      - guide/noise.md
      - guide/stored-secrets.md
      - guide/proposals.md
      - guide/collections.md
      - guide/live-sessions.md
      - guide/account.md
      - guide/audit.md
      - guide/own-engine.md
      - guide/mp-spdz.md
  - Operations:
      - operations/deploying.md
      - operations/containers.md
      - operations/api-tokens.md
      - operations/scheduling.md
      - operations/monitoring.md
      - operations/upkeep.md
      - operations/failure-handling.md
      - operations/network-failures.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - reference/functions.md
      - reference/limits.md
      - reference/performance.md
      - reference/program-format.md
      - reference/transcript-format.md
      - reference/file-versions.md
  - Design:
      - design/architecture.md
      - design/orlandi.md
      - design/lattice.md
      - design/dgkn-online.md
      - design/dgkn-preprocessing.md
      - design/passive-protocols.md
      - design/tables.md
      - design/collections-and-secrets.md
      - design/proposals.md
      - design/transport.md
      - design/paillier-kernels.md
      - design/constant-time.md
  - Development:
      - development/contributing.md
      - development/testing.md
      - development/security-checks.md
