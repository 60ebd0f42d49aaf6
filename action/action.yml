name: pickwatch gate
description: Compares two logs of selection decisions, and fails the job when the new version picks wrong more often.
branding: { icon: check-circle, color: blue }

inputs:
  before:
    description: The baseline's decisions, as selection/v1 JSONL. Leave it and `after` out to use `folder`.
    default: ""
  after:
    description: The candidate's decisions.
    default: ""
  folder:
    description: A folder of pairs, with before.jsonl, after.jsonl and perhaps labels.jsonl. It is always paired.
    default: ""
  labels:
    description: A file of labels, or a filled sheet from `pickwatch sample`.
    default: ""
  renamed:
    description: Tools that have a new name, as OLD=NEW, one on each line.
    default: ""
  delta:
    description: The largest rise in ε that may ship.
    default: "0.02"
  mode:
    description: "`anytime` holds however often the logs are checked as they grow. `fixed` holds for one look."
    default: anytime
  paired:
    description: Whether both logs replay the same queries.
    default: "false"
  forced-tol:
    description: The largest fall in forced accuracy that may ship, when both logs have `forced_ok`.
    default: "0.02"
  fail-on-more-data:
    description: Whether NEED MORE DATA fails the job too.
    default: "true"
  package:
    description: A path or git URL to install pickwatch from, in place of the action's own checkout.
    default: ""
  python-version:
    description: The Python that runs pickwatch. Later steps keep their own.
    default: "3.12"

outputs:
  decision:
    description: ALLOW, BLOCK or NEED MORE DATA.
    value: ${{ steps.gate.outputs.decision }}
  d-eps:
    description: The rise in ε. Empty when it cannot be computed.
    value: ${{ steps.gate.outputs.d-eps }}
  d-eps-lo:
    description: The lower end of its interval.
    value: ${{ steps.gate.outputs.d-eps-lo }}
  d-eps-hi:
    description: The upper end of its interval.
    value: ${{ steps.gate.outputs.d-eps-hi }}
  unanswered:
    description: How many disagreements have no answer. Empty unless the logs are paired.
    value: ${{ steps.gate.outputs.unanswered }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - name: Install pickwatch
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PACKAGE: ${{ inputs.package }}
      run: |
        checkout=$GITHUB_ACTION_PATH/..
        # setup-python sets this only with update-environment, and a self-hosted runner's Python needs it.
        export LD_LIBRARY_PATH=${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        "$PYTHON" -m venv "$RUNNER_TEMP/pickwatch"
        export CC=false # compiling takes longer than a gate on files
        "$RUNNER_TEMP/pickwatch/bin/pip" install --quiet --constraint "$checkout/constraints.txt" -- "${PACKAGE:-$checkout}"

    # Inputs go by the environment, so that no shell reads them as code.
    - id: gate
      name: Gate
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        BEFORE: ${{ inputs.before }}
        AFTER: ${{ inputs.after }}
        FOLDER: ${{ inputs.folder }}
        LABELS: ${{ inputs.labels }}
        RENAMED: ${{ inputs.renamed }}
        DELTA: ${{ inputs.delta }}
        MODE: ${{ inputs.mode }}
        PAIRED: ${{ inputs.paired }}
        FORCED_TOL: ${{ inputs.forced-tol }}
        FAIL_ON_MORE_DATA: ${{ inputs.fail-on-more-data }}
      run: |
        export LD_LIBRARY_PATH=${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        "$RUNNER_TEMP/pickwatch/bin/python" "$GITHUB_ACTION_PATH/gate.py"
