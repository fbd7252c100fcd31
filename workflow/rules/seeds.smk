# On a cluster, the seeds of `outputs: learning` are jobs. Elsewhere `measure` takes them in turn.


rule seed:
    """One training of each arm, all on one node. Timed."""
    input:
        schedule.seed_inputs,
    output:
        record=ATTEMPT / "seed-{seed}.json",
    log:
        ATTEMPT / "seed-{seed}.log",
    conda:
        ENVIRONMENT
    resources:
        **schedule.cluster_resources(),
        slots=SLOTS,
    params:
        job=schedule.job,
    message:
        "seed {wildcards.seed} of {wildcards.job}"
    shell:
        "exec {params.job} seed {output.record:q} --log {log:q}"


checkpoint wave:
    """Looks at the seeds so far, and says which to send next."""
    input:
        schedule.wave_inputs,
    output:
        record=ATTEMPT / "wave-{wave}.json",
    log:
        ATTEMPT / "wave-{wave}.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        slots=1,
    params:
        job=schedule.job,
    message:
        "wave {wildcards.wave} of {wildcards.job}"
    shell:
        "exec {params.job} wave {output.record:q} --log {log:q}"
