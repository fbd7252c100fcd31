rule corpus:
    """Seeded inputs, shared by the cases that need the same ones."""
    input:
        schedule.inputs_of(CORPUS / "corpus.json"),
    output:
        record=CORPUS / "corpus.json",
    log:
        CORPUS / "corpus.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        slots=1,
    params:
        job=schedule.job,
    message:
        "corpus {wildcards.corpus}"
    shell:
        "exec {params.job} corpus {output.record:q} --log {log:q}"
