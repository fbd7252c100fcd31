rule integrity:
    """Holds the timed outputs against the reference, and the arms against each other."""
    input:
        schedule.inputs_of(ATTEMPT / "integrity.json"),
    output:
        record=ATTEMPT / "integrity.json",
    log:
        ATTEMPT / "integrity.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        slots=1,
    params:
        job=schedule.job,
    message:
        "integrity {wildcards.job}"
    shell:
        "exec {params.job} integrity {output.record:q} --log {log:q}"
