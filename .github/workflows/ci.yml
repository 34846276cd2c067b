name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The script installs the servers and the browser that the tests need from Debian's packages.
    container:
      image: python:3.11-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v4
      - name: Give the tests a Compose that can validate the file
        run: |
          curl --fail --location --output /usr/local/bin/docker-compose \
            https://github.com/docker/compose/releases/download/v2.29.7/docker-compose-linux-x86_64
          chmod +x /usr/local/bin/docker-compose
      - name: Give the tests a driver for Firefox
        run: |
          curl --fail --location https://github.com/mozilla/geckodriver/releases/download/v0.36.0/geckodriver-v0.36.0-linux64.tar.gz \
            | tar --extract --gzip --directory /usr/local/bin
      - run: .ci/run

  systems:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --constraint constraints.txt . pytest pytest-timeout
      - run: cmdpkit warm-up
      - run: cmdpkit solve examples/maintenance/problem.json --data examples/maintenance/log.csv
      # The shared fixtures need servers that these machines lack.
      - run: python -m pytest --noconftest tests/deployment/test_systems.py

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Make the secrets
        run: |
          for name in CMDPKIT_API_KEY POSTGRES_PASSWORD REDIS_PASSWORD; do
            secret=$(openssl rand -hex 32)
            echo "::add-mask::$secret"
            echo "$name=$secret" >> "$GITHUB_ENV"
          done
      - run: docker compose up --build --wait --scale worker=2 api worker
      - run: python3 scripts/smoke_test.py http://127.0.0.1:8000
      - if: failure()
        run: docker compose logs
      - if: always()
        run: docker compose down --volumes
