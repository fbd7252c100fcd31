rule warmup:
    """A cold start, a steady state and the reference outputs of one case. Timed."""
    input:
        schedule.inputs_of(ATTEMPT / "warmup-{arm}.json"),
    output:
        record=ATTEMPT / "warmup-{arm}.json",
    log:
        ATTEMPT / "warmup-{arm}.log",
    conda:
        ENVIRONMENT
    resources:
        slots=SLOTS,
    params:
        job=schedule.job,
    message:
        "warmup {wildcards.job}, arm {wildcards.arm}"
    shell:
        "exec {params.job} warmup {output.record:q} --log {log:q}"
