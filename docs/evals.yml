# Saves the results of each run on main, and compares each pull request with them.
# Copy this file to .github/workflows/evals.yml. The setup steps are in evaldsl's docs/guides/pull-requests.md.
name: Evals

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 4 1 * *" # monthly, to replace main's rows before the artifact expires
  workflow_dispatch: # by hand, if main's rows are missing

permissions:
  contents: read
  actions: read # to download main's rows
  pull-requests: write # to post the result as a comment

env:
  SPEC: evals/support.eval # the path of your spec
  GH_REPO: ${{ github.repository }}

jobs:
  evals:
    # Forks and Dependabot get no secrets, so their runs are skipped. GitHub counts a skipped job as passed.
    if: >-
      !github.event.pull_request.head.repo.fork
      && (github.actor != 'dependabot[bot]' || github.event_name == 'schedule')
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install evaldsl
        env:
          EVALDSL_GIT_URL: ${{ vars.EVALDSL_GIT_URL }}
        run: pip install "git+${EVALDSL_GIT_URL:?set this repository variable}"

      - name: Restore the models' replies
        id: cache
        uses: actions/cache/restore@v5
        with:
          path: ${{ runner.temp }}/store
          key: evaldsl-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: evaldsl-

      - name: Fetch main's rows
        id: fetch
        if: github.event_name == 'pull_request'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          latest=$(gh api "repos/$GH_REPO/actions/artifacts?name=main-rows&per_page=100" --jq '
            [.artifacts[] | select(.expired | not) | .workflow_run
              | select(.head_branch == "main" and .head_repository_id == .repository_id) | .id]
            | max // empty')
          if [ -n "$latest" ]; then
            gh run download "$latest" --name main-rows --dir "$RUNNER_TEMP/main"
            exit 0
          fi
          # Only the pull request that adds this workflow may pass without rows. Later, they have been lost.
          workflow=${GITHUB_WORKFLOW_REF#"$GH_REPO/"}
          commits=$(gh api --method GET "repos/$GH_REPO/commits" -f sha=main -f "path=${workflow%@refs/*}" --jq length)
          if [ "$commits" = 0 ]; then
            echo "first=true" >> "$GITHUB_OUTPUT"
            echo "::warning::main does not have this workflow yet, so nothing is compared with it"
          else
            echo "::warning::main's rows are missing: run this workflow on main, then run this job again"
          fi

      - name: Run the eval
        id: eval
        env:
          # Pass the API key of each provider that your spec uses.
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          FIRST: ${{ steps.fetch.outputs.first }}
        run: |
          main="$RUNNER_TEMP/main/rows.jsonl" out="$RUNNER_TEMP/out" code=0
          flags=(--store "$RUNNER_TEMP/store" --out "$out/rows.jsonl" --out "$out/summary.md" --out "$out/junit.xml")
          if [ -f "$main" ]; then
            flags+=(--against "$main")
          elif [ "$GITHUB_EVENT_NAME" != pull_request ] || [ "$FIRST" = true ]; then
            flags+=(--baseline)
          fi
          mkdir -p "$out"
          evaldsl run "$SPEC" "${flags[@]}" --out "$out/report.html" || code=$?
          if [ -f "$out/summary.md" ]; then
            cat "$out/summary.md" >> "$GITHUB_STEP_SUMMARY"
            echo "reported=true" >> "$GITHUB_OUTPUT"
            if [ "$code" -le 1 ]; then echo "complete=true" >> "$GITHUB_OUTPUT"; fi
          fi
          exit "$code"

      - name: Keep the models' replies
        if: ${{ always() && steps.eval.outcome != 'skipped' }} # a job that fails has paid for them too
        uses: actions/cache/save@v5
        with:
          path: ${{ runner.temp }}/store
          key: ${{ steps.cache.outputs.cache-primary-key }}

      - name: Keep main's rows
        if: ${{ !cancelled() && github.event_name != 'pull_request' && steps.eval.outputs.complete }}
        uses: actions/upload-artifact@v6
        with:
          name: main-rows
          path: ${{ runner.temp }}/out/rows.jsonl

      - name: Keep the report
        if: ${{ !cancelled() && steps.eval.outputs.reported }}
        uses: actions/upload-artifact@v6
        with:
          name: report
          path: ${{ runner.temp }}/out

      - name: Comment on the pull request
        id: comment
        if: ${{ !cancelled() && github.event_name == 'pull_request' && steps.eval.outputs.reported }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: |
          # Every workflow comments as the same user, so a hidden first line marks this one's comment.
          export MARKER="<!-- evaldsl: $SPEC -->"
          body="$RUNNER_TEMP/comment.md"
          { printf '%s\n\n' "$MARKER"; cat "$RUNNER_TEMP/out/summary.md"; } > "$body"
          ids=$(gh api --paginate "repos/$GH_REPO/issues/$NUMBER/comments" --jq '
            .[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .id')
          read -r id <<< "$ids"
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "repos/$GH_REPO/issues/comments/$id" -F "body=@$body"
          else
            gh api --silent --method POST "repos/$GH_REPO/issues/$NUMBER/comments" -F "body=@$body"
          fi
