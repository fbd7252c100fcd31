name: rlbench
description: Fails a pull request that makes a training script slower, or changes what it computes.
inputs:
  command:
    description: The command to measure, or the path of a config.
    required: true
  base:
    description: The branch, tag or commit to compare with. By default it is the pull request's base.
    default: ""
  margin:
    description: The slow-down that must be ruled out.
    default: "1.03"
  flags:
    description: More flags for `rlbench compare`, such as `--quick --undecided pass`.
    default: ""
  name:
    description: Tells this gate's comment and report from those of another in the same workflow.
    default: rlbench
  token:
    description: For the comment. It needs `pull-requests` to be writable.
    default: ${{ github.token }}
runs:
  using: composite
  # Inputs reach the shell as variables alone, so that they stay text.
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        update-environment: false # the project's Python stays first on PATH

    - name: Install rlbench apart from the project
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # This Python looks for libpython where hosted runners keep it. An exported library path
        # would reach the project's own Python too, so its place is written into a copy instead.
        libraries=$(realpath "${PYTHON%/*}/../lib") bin=$RUNNER_TEMP/rlbench/bin
        export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        "$PYTHON" -m venv --copies "$RUNNER_TEMP/rlbench"
        if [[ $OSTYPE == linux* ]]; then
          "$bin/pip" install --quiet patchelf==0.19.3.0
          "$bin/patchelf" --force-rpath --set-rpath "$libraries" "$bin"/python*
        fi
        "$bin/pip" install --quiet \
          --constraint "$GITHUB_ACTION_PATH/envs/requirements.txt" "$GITHUB_ACTION_PATH"

    - name: Fetch the base
      id: base
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        EVENTS_BASE: ${{ github.event.pull_request.base.sha }}
      run: |
        # A pull request is checked out as its merge into the base, which is the first parent.
        mapfile -t parents < <(git cat-file commit HEAD | sed -n '/^$/q; s/^parent //p')
        if [[ -z $BASE && ${#parents[@]} == 2 && $(git rev-parse HEAD) == "$GITHUB_SHA" ]]; then
          BASE=${parents[0]}
        fi
        BASE=${BASE:-$EVENTS_BASE}
        if [[ -z $BASE ]]; then
          echo "This is no pull request, so rlbench needs the input 'base'." >&2
          exit 2
        fi
        if ! commit=$(git rev-parse --quiet --verify --end-of-options "$BASE^{commit}"); then
          depth=()
          [[ $(git rev-parse --is-shallow-repository) == false ]] || depth=(--depth=1)
          git fetch --no-tags "${depth[@]}" --end-of-options origin "$BASE"
          commit=FETCH_HEAD
        fi
        echo "commit=$(git rev-parse --short=10 "$commit^{commit}")" >> "$GITHUB_OUTPUT"

    - name: Compare
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        COMMIT: ${{ steps.base.outputs.commit }}
        MARGIN: ${{ inputs.margin }}
        FLAGS: ${{ inputs.flags }}
      run: |
        report=$RUNNER_TEMP/rlbench-report
        rm -rf "$report"
        # xargs splits the flags at spaces outside quotes, and expands nothing.
        printf '%s' "--require not-slower $FLAGS" | xargs "$RUNNER_TEMP/rlbench/bin/rlbench" \
          compare "$COMMAND" --base "$COMMIT" --margin "$MARGIN" --report "$report"

    - name: Show the summary
      if: ${{ !cancelled() }}
      shell: bash
      run: |
        summary=$RUNNER_TEMP/rlbench-report/summary.md
        if [[ ! -f $summary ]]; then
          mkdir -p "${summary%/*}"
          echo "rlbench could not compare this change. The job's log says why." > "$summary"
        fi
        cat "$summary" >> "$GITHUB_STEP_SUMMARY"

    # A fork's token cannot write. Its summary is on the run's page, and the gate holds all the same.
    - name: Comment
      if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        NAME: ${{ inputs.name }}
        NUMBER: ${{ github.event.pull_request.number }}
      run: |
        export MARK="<!-- rlbench: ${NAME//[^[:alnum:]]/_} -->"
        body=$RUNNER_TEMP/rlbench-comment.md
        { echo "$MARK"; cat "$RUNNER_TEMP/rlbench-report/summary.md"; } > "$body"
        issues=repos/$GITHUB_REPOSITORY/issues
        ours='.[] | select(.body | startswith(env.MARK))
          | select(.user.type == "Bot" or (.author_association | test("OWNER|MEMBER"))) | .id'
        id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | sed -n 1p) || true
        request=(--method POST "$issues/$NUMBER/comments")
        [[ ! $id =~ ^[0-9]+$ ]] || request=(--method PATCH "$issues/comments/$id")
        gh api --silent "${request[@]}" --field "body=@$body" ||
          echo "::warning::rlbench could not comment. Give the job 'pull-requests: write'."

    - uses: actions/upload-artifact@v6
      if: ${{ !cancelled() }}
      with:
        name: ${{ inputs.name }}
        path: ${{ runner.temp }}/rlbench-report
        overwrite: true
