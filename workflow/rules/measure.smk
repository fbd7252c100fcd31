rule measure:
    """Samples of a case, or of a comparison's arms in turns, in fresh processes. Timed."""
    input:
        schedule.inputs_of(ATTEMPT / "measure.json"),
    output:
        record=ATTEMPT / "measure.json",
    log:
        ATTEMPT / "measure.log",
    conda:
        ENVIRONMENT
    resources:
        **schedule.cluster_resources(),
        slots=SLOTS,
    params:
        job=schedule.job,
    message:
        "measure {wildcards.job}"
    shell:
        "exec {params.job} measure {output.record:q} --log {log:q}"
