# A GitHub Actions workflow for a repository that holds recipes/ and stable.yaml.
# Copy it to .github/workflows/, and set the variables and secrets that it names.
name: add-ons
on:
  pull_request:
  push:
    branches: [main]
  schedule:
  - cron: "17 5 * * *"   # look for releases
  - cron: "47 * * * *"   # move rollouts on
permissions:
  contents: read
env:
  BUNDLECTL_CATALOG: ${{ vars.CATALOG }}
defaults:
  run:
    shell: bash

jobs:
  update:
    if: github.event.schedule == '17 5 * * *'
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
    - uses: actions/checkout@v4
    - &install
      name: Install bundlectl
      env:
        ARCHIVE: ${{ vars.BUNDLECTL_ARCHIVE_URL }}
        SHA256: ${{ vars.BUNDLECTL_ARCHIVE_SHA256 }}
      run: |
        cd "$RUNNER_TEMP"
        curl -fsSL -o bundlectl.tar.gz "$ARCHIVE"
        echo "$SHA256  bundlectl.tar.gz" | sha256sum --check
        mkdir bundlectl && tar xzf bundlectl.tar.gz -C bundlectl --strip-components 1
        echo "$RUNNER_TEMP/bundlectl" >> "$GITHUB_PATH"
    - name: Open a pull request with upstream's new releases
      run: |
        status=0
        bundlectl update recipes -o markdown > "$RUNNER_TEMP/review.md" || status=$?
        if ! git diff --quiet; then
          git switch -c update-add-ons
          git -c user.name=bundlectl -c user.email=bundlectl@example.invalid commit -am "Update add-ons"
          git push --force origin update-add-ons
          gh pr create --title "Update add-ons" --body-file "$RUNNER_TEMP/review.md" ||
            gh pr edit --body-file "$RUNNER_TEMP/review.md"
        fi
        exit "$status"

  review:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v4
    - *install
    - run: bundlectl push recipes/* ./trial --channel alpha --dry-run >> "$GITHUB_STEP_SUMMARY"

  publish:
    if: github.event_name == 'push' || github.event.schedule == '47 * * * *'
    runs-on: ubuntu-latest
    concurrency: publish
    env:
      BUNDLECTL_KEY: ${{ secrets.SIGNING_KEY }}
      BUNDLECTL_TRUST: release.pub
      BUNDLECTL_STATE_DIR: .bundlectl-state
    steps:
    - uses: actions/checkout@v4
    - *install
    - name: Remember the last head that was signed
      uses: actions/cache@v4
      with:
        path: .bundlectl-state
        key: bundlectl-state-${{ github.run_id }}
        restore-keys: bundlectl-state-
    - uses: docker/login-action@v3
      with:
        registry: ${{ vars.REGISTRY }}
        username: ${{ secrets.REGISTRY_USER }}
        password: ${{ secrets.REGISTRY_PASSWORD }}
    - name: Push to alpha
      if: github.event_name == 'push'
      run: bundlectl push recipes/* --channel alpha --message "$GITHUB_SHA"
    - name: Move stable one step on
      env:
        PROMETHEUS: ${{ vars.PROMETHEUS }}
        BUNDLECTL_PROMETHEUS_TOKEN: ${{ secrets.PROMETHEUS_TOKEN }}
      run: bundlectl channel sync -f stable.yaml --prometheus "$PROMETHEUS" >> "$GITHUB_STEP_SUMMARY"
    - name: Mirror stable
      if: ${{ !cancelled() }}   # a halt or a yank must reach the sites too
      env:
        MIRROR: ${{ vars.MIRROR }}
      run: bundlectl mirror "$BUNDLECTL_CATALOG" "$MIRROR" --channel stable --images
