rule batch:
    """Warm-up, measure and integrity for up to 25 small experiments, one after another. Timed."""
    input:
        schedule.inputs_of(ATTEMPT / "batch.json"),
    output:
        record=ATTEMPT / "batch.json",
    log:
        ATTEMPT / "batch.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        slots=SLOTS,
    params:
        job=schedule.job,
    message:
        "batch up to {wildcards.job}"
    shell:
        "exec {params.job} batch {output.record:q} --log {log:q}"
