rule prepare:
    """A checkout, a build or a Python environment, once per content."""
    input:
        schedule.inputs_of(PREPARATION / "prepared.json"),
    output:
        record=PREPARATION / "prepared.json",
    log:
        PREPARATION / "prepare.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        slots=1,
    params:
        job=schedule.job,
    message:
        "prepare {wildcards.prepared}"
    shell:
        "exec {params.job} prepare {output.record:q} --log {log:q}"
