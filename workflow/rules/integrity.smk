rule integrity:
    """Holds the timed outputs against the reference, and the arms against each other."""
    input:
        schedule.inputs_of(ATTEMPT / "integrity.json"),
    output:
        record=ATTEMPT / "integrity.json",
    log:
        ATTEMPT / "integrity.log",
    # Last, so that these run side by side and not one at a time between the timed jobs.
    priority: -1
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
