# Zensical's settings, in the format of MkDocs. To read the site after `make docs`: python -m http.server -d build/site
site_name: Legato
docs_dir: site-pages
extra_css: [docs/site.css]

theme:
  font: false # The site loads no fonts from other hosts.
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: { icon: lucide/sun, name: Switch to dark }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: { icon: lucide/moon, name: Switch to light }

nav:
  - Legato: README.md
  - docs/tutorial.md
  - Build:
      - docs/agents.md
      - docs/tools.md
      - docs/mcp.md
      - docs/structured-output.md
      - docs/steering.md
      - docs/teams.md
      - docs/workflows.md
      - docs/memory.md
      - docs/knowledge.md
      - docs/documents.md
      - docs/vector-stores.md
      - docs/guards.md
      - docs/workspace.md
      - docs/skills.md
      - docs/models.md
      - docs/clouds.md
  - Check:
      - docs/testing.md
      - docs/evaluation.md
      - docs/run-log.md
      - docs/cost.md
      - docs/telemetry.md
  - Run:
      - docs/running.md
      - docs/runs.md
      - docs/server.md
      - docs/clients.md
      - docs/customers.md
      - docs/studio.md
      - docs/deployment.md
      - docs/databases.md
      - docs/durable.md
  - Examples:
      - Support desk: examples/support_desk/README.md
      - Text to SQL: examples/text_to_sql/README.md
      - Questions over documents: examples/document_qa/README.md
      - Research: examples/research/README.md
      - Coding agent: examples/coding_agent/README.md
  - Reference:
      - docs/options.md
      - docs/api.md
      - docs/commands.md
      - docs/migration.md
      - CHANGELOG.md
  - About:
      - docs/promises.md
      - docs/architecture.md
      - docs/benchmark.md
      - CONTRIBUTING.md
