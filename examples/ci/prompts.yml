# Save this as .github/workflows/prompts.yml. It needs the secret OPENAI_API_KEY, and the variable
# LATHE_ARCHIVE with the address of a release's archive for Linux.
name: prompts

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  regressions:
    # A fork's pull request gets no secret, and so could call no model.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the merge, and the base that is its first parent
          persist-credentials: false

      # Optional: with it, the base's replies are paid for once.
      - uses: actions/cache@v4
        with:
          path: .lathe
          key: lathe-${{ github.run_id }}
          restore-keys: lathe-

      - name: Install lathe
        env:
          ARCHIVE: ${{ vars.LATHE_ARCHIVE }}
        run: |
          curl -fsSL "$ARCHIVE" | tar -xz -C "$RUNNER_TEMP" --strip-components 1
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"

      - name: Compare with the base
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: lathe ci HEAD^ > diff.md

      - name: Comment
        if: ${{ !cancelled() && hashFiles('diff.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --body-file diff.md --edit-last --create-if-none
