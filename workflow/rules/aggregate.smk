rule aggregate:
    """The samples table and the manifest."""
    input:
        schedule.aggregate_inputs,
    output:
        record=RENDERING / "tables.json",
    log:
        RENDERING / "aggregate.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        slots=1,
    params:
        job=schedule.job,
    message:
        "aggregate {wildcards.suite}"
    shell:
        "exec {params.job} aggregate {output.record:q} --log {log:q}"
